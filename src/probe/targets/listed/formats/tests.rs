use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};

use proptest::prelude::*;

use super::*;
use crate::facts::project::{Part, Role, Serves, Source, TorchFolder};
use crate::probe::host::read_text;

/// One file of each kind, in tests/fixtures/projects.
const SAMPLES: [&str; 15] = [
    "requirements/requirements.txt",
    "uv/pyproject.toml",
    "uv-lock/uv.lock",
    "pylock/pylock.toml",
    "poetry/pyproject.toml",
    "poetry-lock/poetry.lock",
    "pdm/pdm.lock",
    "pixi/pixi.toml",
    "pixi-lock/pixi.lock",
    "pipenv/Pipfile",
    "pipenv-lock/Pipfile.lock",
    "conda/environment.yml",
    "setup-py/setup.py",
    "setup-cfg/setup.cfg",
    "docker/Dockerfile",
];

fn sample(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/projects").join(name)
}

/// As if the file at `path` held this text.
fn read_as(path: &Path, text: &str) -> Result<Project, NotRead> {
    let open = |other: &Path| if other == path { Ok(text.to_owned()) } else { read_text(other) };
    read(&Files::new(&open, &|_| {}), path, Kind::of(&path.file_name().unwrap().to_string_lossy()).unwrap())
}

fn short(place: &str) -> &str {
    place.rsplit('/').next().unwrap()
}

fn described(project: &Project) -> String {
    let parts = |word: &str, parts: &[Part]| {
        let names: Vec<&str> = parts.iter().map(Part::name).collect();
        if names.is_empty() { String::new() } else { format!(" {word} {}", names.join(",")) }
    };
    let offered: Vec<Part> = project.parts.iter().map(|it| it.part.clone()).collect();
    let mut text = format!(
        "{:?} {:?}{}{}\n",
        project.tool,
        project.form,
        parts("offers", &offered),
        parts("installs", &super::parts::defaults(project))
    );
    for install in &project.installs {
        let indexes: Vec<String> = install.indexes.iter().map(|it| format!("{:?} {:?}", it.role, it.serves)).collect();
        writeln!(text, "- {:?} from [{}]", install.tool, indexes.join(", ")).unwrap();
        for it in &install.wanted {
            let marker = it.marker.as_ref().map(|marker| format!(" ; {marker}")).unwrap_or_default();
            let conditions =
                parts("with", &it.only_with) + &parts("and", &it.and_with) + &parts("without", &it.not_with);
            writeln!(
                text,
                "  {} {:?} {}{:?}{}{marker}{conditions} {:?}",
                short(&it.place),
                it.role,
                it.name,
                it.extras,
                it.specifier,
                it.source
            )
            .unwrap();
        }
    }
    project.pythons.iter().for_each(|it| writeln!(text, "python {} {:?}", it.specifier, it.origin).unwrap());
    project
        .unread
        .iter()
        .for_each(|it| writeln!(text, "unread {} {:?}: {}", short(&it.place), it.package, it.message).unwrap());
    text
}

/// What a folder of these files asks for by default, with `?` before the place of each thing that is unread.
fn asked(contents: &[(&str, &str)]) -> String {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in contents {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    let Some(mut project) = read_folder(&Files::new(&read_text, &|_| {}), folder.path()) else {
        return "nothing".to_owned();
    };
    let defaults = super::parts::defaults(&project);
    super::parts::choose(&mut project, &defaults);
    let wanted =
        project.wanted().filter(|it| it.role != Role::Constraint).map(|it| format!("{}{}", it.name, it.specifier));
    wanted.chain(project.unread.iter().map(|it| format!("?{}", short(&it.place)))).collect::<Vec<_>>().join(" ")
}

#[test]
fn each_kind_of_file_is_read() {
    let read_one =
        |name| format!("{name}: {}", described(&read_as(&sample(name), &read_text(&sample(name)).unwrap()).unwrap()));
    insta::assert_snapshot!(SAMPLES.map(read_one).join("\n"));
}

#[test]
fn line_ends_change_nothing() {
    for path in SAMPLES.map(sample) {
        let text = read_text(&path).unwrap();
        for changed in
            [text.replace('\n', "\r\n"), text.replace('\n', "\r"), text.trim_end().to_owned(), format!("{text}\n\n")]
        {
            assert_eq!(read_as(&path, &changed), read_as(&path, &text), "{changed:?}");
        }
    }
}

#[test]
fn an_address_shows_what_an_index_serves() {
    let cuda = |minor| Serves::Torch(TorchFolder::Cuda(crate::cuda::CudaVersion::new(12, minor)));
    for (address, expected) in [
        ("https://ada:${TOKEN}@pypi.example/simple/", Serves::Pypi),
        ("https://pkgs.example/${TOKEN}/simple", Serves::Pypi),
        ("${INDEX}", Serves::Unknown),
        ("https://download.pytorch.org/whl/cu126/", cuda(6)),
        ("https://mirror.example/pytorch-wheels/cu121/torch_stable.html", cuda(1)),
        ("https://download.pytorch.org/whl/torch_stable.html", Serves::Torch(TorchFolder::All)),
        ("https://download.pytorch.org/whl/nightly/cu126", Serves::Torch(TorchFolder::Other)),
        ("https://nexus.example/repository/cu128/simple", Serves::Unknown),
        ("https://abetlen.github.io/llama-cpp-python/whl/cu121", Serves::Only(vec!["llama-cpp-python".into()])),
        ("./wheels", Serves::Unknown),
    ] {
        assert_eq!(addresses::index(address), expected, "{address}");
    }
}

#[test]
fn poetrys_and_condas_versions_become_standard_ones() {
    for (range, expected) in [
        ("^2.2.1", Some(">=2.2.1,<3")),
        ("^0.4.26", Some(">=0.4.26,<0.5")),
        ("~2.2.1", Some(">=2.2.1,<2.3")),
        ("~2", Some(">=2,<3")),
        (">= 2.1 < 3", Some(">=2.1,<3")),
        ("2.2.*", Some("==2.2.*")),
        ("2.2.1+cu118", Some("==2.2.1+cu118")),
        ("*", Some("")),
        ("^1 || ^2", None),
    ] {
        assert_eq!(pyproject::poetry::specifier(range).as_deref(), expected, "{range}");
    }
    for (spec, expected, expected_build) in [
        ("pytorch=1.12", "==1.12.*", None),
        ("pytorch 1.12", "==1.12", None),
        ("pytorch = 1.12", "==1.12.*", None),
        ("pytorch==1.12.1", "==1.12.1", None),
        ("pytorch=1.12=cuda*", "==1.12", Some("cuda*")),
        ("pytorch=*=*cuda*", "", Some("*cuda*")),
        ("pytorch >=2,<3 cuda*", ">=2,<3", Some("cuda*")),
        ("pytorch[version='>=2,<3',build=cuda*]", ">=2,<3", Some("cuda*")),
    ] {
        let wanted = conda::parse(spec, &Default::default(), Form::CondaEnvironment).unwrap();
        assert_eq!(wanted.specifier, expected, "{spec}");
        assert_eq!(wanted.source, Source::Conda { channel: None, build: expected_build.map(Into::into) }, "{spec}");
    }
}

#[test]
fn a_folder_is_judged_by_what_a_user_would_install() {
    const PROJECT: (&str, &str) =
        ("pyproject.toml", "[project]\nname = 'a'\ndependencies = ['torch==2']\noptional-dependencies.x = ['jax']");
    let lock =
        |version| format!("[[package]]\nname = 'torch'\nversion = '{version}'\n[metadata]\nlock-version = '2.0'");
    for (contents, expected) in [
        (&[("README.txt", "torch"), ("env.yml", "seed: 1"), ("pyproject.toml", "[tool.ruff]")][..], "nothing"),
        (&[PROJECT, ("poetry.lock", &lock("2.0.0"))], "torch==2.0.0"),
        (&[PROJECT, ("poetry.lock", &lock("1.0.0"))], "torch==1.0.0 ?pyproject.toml:3"),
        (&[PROJECT, ("requirements.txt", "black")], "torch==2"),
        (&[PROJECT, ("requirements.txt", "-e .[x]\ncupy")], "torch==2 jax cupy"),
        (&[PROJECT, ("requirements-dev.txt", "torch==1")], "torch==2"),
        (
            &[("pyproject.toml", "project.dependencies = ['torch==1']\ndependency-groups.a = ['torch==2']")],
            "torch==1 ?pyproject.toml:2",
        ),
        (&[PROJECT, ("uv.lock", "version = 2")], "?uv.lock:1"),
        (&[("requirements.txt", "accelerate"), ("docs/requirements.txt", "torch")], "accelerate"),
        (
            &[("requirements.txt", "accelerate"), ("requirements-cpu.txt", "torch"), ("Dockerfile", "FROM a")],
            "accelerate",
        ),
        (&[("requirements.txt", "-e ./gone")], "?requirements.txt:1"),
        (&[("a/b/requirements.txt", "torch==1"), ("examples/requirements.txt", "torch==2")], "torch==1"),
        (&[("examples/requirements.txt", "torch==2")], "torch==2"),
        (&[("Dockerfile", "FROM nvidia/cuda:12.4.1-base-ubuntu22.04"), ("code/requirements.txt", "torch")], "torch"),
        (&[("conda-lock.yml", "version: 1")], "?conda-lock.yml"),
    ] {
        assert_eq!(asked(contents), expected, "{contents:?}");
    }
}

#[test]
fn a_marker_with_a_stray_character_is_unread() {
    assert_eq!(asked(&[("requirements.txt", "a; extra == 'b'éé_platform == 'linux'")]), "?requirements.txt:1");
}

#[test]
fn a_file_that_many_include_counts_once() {
    let names: Vec<String> = (0..60).map(|number| format!("{number}.txt")).collect();
    let top: String = names.iter().map(|name| format!("-r {name}\n")).collect();
    let mut contents = vec![("requirements.txt", top.as_str()), ("c.txt", "torch==2")];
    contents.extend(names.iter().map(|name| (name.as_str(), "-c c.txt")));
    contents.push(("0.txt", "torch"));
    assert_eq!(asked(&contents), "torch");
}

#[test]
fn setup_py_is_read_only_where_it_is_plain() {
    for (script, expected) in [
        ("setup(install_requires=open('deps/base.txt').read().splitlines())", "torch==1"),
        (
            "with open(join(here, 'deps', 'base.txt')) as f:\n  r = f.readlines()\nsetup(install_requires=r + ['a'])",
            "torch==1 a",
        ),
        ("def read(name):\n  return open(name).readlines()\nsetup(install_requires=read('deps/base.txt'))", "torch==1"),
        (
            "r = []\nfor line in open('deps/base.txt'):\n  if line:\n    r.append(line.strip())\nsetup(install_requires=r)",
            "torch==1",
        ),
        ("setup(install_requires=[x for x in open('deps/base.txt') if x != 'torch'])", "?setup.py:1"),
        ("a = dict(install_requires=['torch'])\nsetup(**a)", "torch"),
        ("setup(**settings())", "?setup.py:1"),
        ("setup(install_requires=['a', f'torch=={v}'])", "a ?setup.py:1"),
        ("r = ['torch']\nr.remove('torch')\nsetup(install_requires=r)", "?setup.py:2"),
        ("r = ['a']\nif gpu: r += ['torch']\nsetup(install_requires=r)", "a ?setup.py:2"),
        (
            "if gpu:\n  r = ['torch==1']\nelse:\n  r = ['torch==2']\nsetup(install_requires=r)",
            "?setup.py:2 ?setup.py:4",
        ),
        ("r = ['a']\ndef more():\n  r.append('torch')\nsetup(install_requires=r)", "a ?setup.py:3"),
        ("r = ['a']\nadd_to(r)\nsetup(install_requires=r)", "a ?setup.py:2"),
        ("from deps import r\nsetup(install_requires=r)", "?setup.py:2"),
        ("setup(install_requires=['torch'", "?setup.py:1"),
    ] {
        assert_eq!(asked(&[("setup.py", script), ("deps/base.txt", "torch==1")]), expected, "{script}");
    }
}

#[test]
fn a_dockerfiles_command_is_read_or_harmless_or_unread() {
    for (lines, expected) in [
        ("RUN pip install torch==1 && pip3 install -U 'torch==2'", "torch==1 torch==2"),
        ("RUN [\"uv\", \"pip\", \"install\", \"--system\", \"torch\"]", "torch"),
        ("RUN pip install torch && pip uninstall -y torch && pip install jax", "jax"),
        ("COPY . /src\nRUN cd /src && pip install -r deps/a.txt", "torch==3"),
        ("COPY deps/a.txt /tmp/b.txt\nRUN pip install -r /tmp/b.txt", "torch==3"),
        ("RUN --mount=type=bind,source=deps,target=/d pip install -r /d/a.txt", "torch==3"),
        ("RUN pip install -r deps/a.txt", "?Dockerfile-gpu:2"),
        ("COPY . .\nRUN sed -i s/3/4/ deps/a.txt && pip install -r deps/a.txt", "?Dockerfile-gpu:3"),
        ("COPY . .\nRUN conda env create -f deps/a.yml", "pytorch==4.*"),
        ("RUN conda install -y -c pytorch pytorch=2.1 && conda run -n a pip install jax", "pytorch==2.1.* jax"),
        ("ARG V\nRUN pip install torch==$V", "?Dockerfile-gpu:3"),
        ("ARG V=\nRUN pip install torch==${V:-2}", "torch==2"),
        ("RUN if [ -n \"$A\" ]; then pip install torch; fi; pip install jax", "jax ?Dockerfile-gpu:2"),
        ("RUN pip install torch==1 || pip install torch==2", "?Dockerfile-gpu:2 ?Dockerfile-gpu:2"),
        ("RUN curl https://example.org/a.sh | sh", "?Dockerfile-gpu:2"),
        ("RUN curl -LsSf https://astral.sh/uv/install.sh | sh", ""),
        ("RUN bash -c 'pip install torch'", "torch"),
        ("RUN bash --norc -c 'pip install torch'", "torch"),
        ("RUN bash -e <<END\npip install torch\nEND\nRUN pip install jax", "torch jax"),
        ("RUN cat > a <<END\nFROM b \\\nEND\nRUN pip install jax", "jax"),
        ("RUN echo \"a <<b c\"\nRUN pip install jax", "jax"),
        ("RUN pip install torch\nFROM ubuntu", ""),
        ("RUN pip install torch\nFROM ubuntu\nCOPY --from=0 /opt/venv /opt/venv", "torch"),
        ("FROM example.org/lab/base:1", "?Dockerfile-gpu:2"),
    ] {
        let file = format!("FROM python:3.11\n{lines}\n");
        let contents = [
            ("Dockerfile-gpu", file.as_str()),
            ("deps/a.txt", "torch==3"),
            ("deps/a.yml", "dependencies: [pytorch=4]"),
        ];
        assert_eq!(asked(&contents), expected, "{lines}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1500, ..crate::seeded() })]

    #[test]
    fn a_damaged_file_is_read_or_refused_at_a_line_that_it_has(
        name in prop::sample::select(&SAMPLES[..]),
        edits in prop::collection::vec((any::<prop::sample::Index>(), 0..12_usize, "[-\\[\\]{}()'\"#$\\\\:;=<@*é \n]{0,3}"), 1..4),
    ) {
        let path = sample(name);
        let mut letters: Vec<char> = read_text(&path).unwrap().chars().collect();
        for (at, length, inserted) in edits {
            let start = at.index(letters.len());
            letters.splice(start..letters.len().min(start + length), inserted.chars());
        }
        let text = String::from_iter(letters);
        let places = match read_as(&path, &text) {
            Ok(project) => project.wanted().map(|it| &it.place).chain(project.unread.iter().map(|it| &it.place)).cloned().collect(),
            Err(fault) => vec![fault.place],
        };
        for line in places.iter().filter_map(|place| place.strip_prefix(&format!("{}:", path.display()))) {
            prop_assert!((1..=text.lines().count() + 1).contains(&line.parse().unwrap()), "{line} of {text}");
        }
    }

    #[test]
    fn no_readme_loses_the_list_beside_it(
        readme in "(pip install |conda create |-r requirements.txt |torch==2.4 |Python 3.9|```|<!--|&&|[`\\\\#'é \n]){0,16}",
    ) {
        let asked = asked(&[("README.md", &readme), ("requirements.txt", "tqdm==4")]);
        prop_assert!(asked.contains("tqdm==4"), "{asked}");
    }

    #[test]
    fn no_line_of_a_requirements_file_is_lost(lines in prop::collection::vec("[a-z.$/][a-z0-9=<,;@/\\[\\]. é]{0,12}", 1..6)) {
        let project = read_as(Path::new("/nowhere/at/all/r.txt"), &lines.join("\n")).unwrap();
        let places = project.wanted().map(|it| &it.place).chain(project.unread.iter().map(|it| &it.place));
        prop_assert_eq!(places.collect::<std::collections::BTreeSet<_>>().len(), lines.len());
    }
}
