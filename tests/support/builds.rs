//! Made-up binaries and Python environments. The real-parts tests use real ones.

use std::fs;
use std::io::Write;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use super::fatbin::fatbin;
use super::{Sandbox, run, write};

/// Compiles C `source` and some fatbins into `output`. `options` go to the C compiler.
pub fn compile(output: &Path, source: &str, fatbins: &[&str], options: &[&str]) {
    let scratch = tempfile::tempdir().unwrap();
    let blob = scratch.path().join("code");
    fs::write(&blob, fatbins.iter().flat_map(|targets| fatbin(targets, 4096)).collect::<Vec<u8>>()).unwrap();
    let section =
        format!(r#"__asm__(".pushsection .nv_fatbin,\"a\"\n.balign 8\n.incbin \"{}\"\n.popsection");"#, blob.display());
    let file = scratch.path().join("source.c");
    fs::write(&file, format!("{}\n{source}\n", if fatbins.is_empty() { "" } else { &section })).unwrap();
    fs::create_dir_all(output.parent().unwrap()).unwrap();
    run(Command::new("cc").arg("-o").arg(output).arg(file).arg("-Wl,--no-as-needed").args(options));
}

/// A shared library that needs the libraries named in `needs`, which do not exist.
pub fn library(output: &Path, fatbins: &[&str], needs: &[&str]) {
    library_of(output, "", fatbins, needs);
}

pub fn library_of(output: &Path, source: &str, fatbins: &[&str], needs: &[&str]) {
    let scratch = tempfile::tempdir().unwrap();
    let mut options = vec![format!("-Wl,-soname,{}", output.file_name().unwrap().to_str().unwrap())];
    for name in needs {
        library(&scratch.path().join(name), &[], &[]);
        options.push(scratch.path().join(name).to_str().unwrap().to_owned());
    }
    let options: Vec<&str> =
        ["-shared", "-fPIC", "-nostdlib"].into_iter().chain(options.iter().map(String::as_str)).collect();
    compile(output, source, fatbins, &options);
}

pub const MAIN: &str = "int main(void) { return 0; }";

pub fn script(path: &Path, text: &str) {
    write(path, text);
    fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
}

pub fn zip(path: &Path, members: &[(&str, Vec<u8>)]) {
    let mut archive = zip::ZipWriter::new(fs::File::create(path).unwrap());
    for (name, contents) in members {
        archive.start_file(*name, zip::write::SimpleFileOptions::default().compression_level(Some(2))).unwrap();
        archive.write_all(contents).unwrap();
    }
    archive.finish().unwrap();
}

/// A folder of installed Python packages.
pub struct Site(pub PathBuf);

impl Site {
    /// A virtual environment. Its interpreter is no real one, so it cannot be asked anything.
    pub fn venv(sandbox: &Sandbox, name: &str, python: &str) -> Self {
        write(&sandbox.path(name).join("pyvenv.cfg"), "home = /usr/bin\ninclude-system-site-packages = false\n");
        Self::prefix(sandbox, name, python)
    }

    /// A virtual environment with a real interpreter.
    pub fn runnable(sandbox: &Sandbox, name: &str) -> Self {
        // `python3` may be a version manager's script, which takes longer than the rest.
        static PYTHON: LazyLock<String> =
            LazyLock::new(|| run(Command::new("python3").args(["-c", "import sys; print(sys.executable, end='')"])));
        run(Command::new(&*PYTHON).args(["-m", "venv", "--without-pip"]).arg(sandbox.path(name)));
        let version = sandbox.path(name).join("lib").read_dir().unwrap().next().unwrap().unwrap();
        Self(version.path().join("site-packages"))
    }

    /// A whole Python installation.
    pub fn prefix(sandbox: &Sandbox, name: &str, python: &str) -> Self {
        let prefix = sandbox.path(name);
        script(&prefix.join(format!("bin/python{python}")), "\x7fELF");
        symlink(format!("python{python}"), prefix.join("bin/python")).unwrap();
        let site = prefix.join(format!("lib/python{python}/site-packages"));
        fs::create_dir_all(&site).unwrap();
        Self(site)
    }

    pub fn file(&self, relative: &str, contents: &str) -> &Self {
        write(&self.0.join(relative), contents);
        self
    }

    /// Records a package as owning `files`, and gives its `.dist-info` folder.
    pub fn record(&self, name: &str, version: &str, files: &[&str]) -> String {
        let folder = format!("{name}-{version}.dist-info");
        self.file(
            &format!("{folder}/RECORD"),
            &files.iter().map(|file| format!("{file},sha256=x,1\n")).collect::<String>(),
        );
        self.file(&format!("{folder}/METADATA"), &format!("Name: {name}\nVersion: {version}\n"));
        folder
    }

    /// A wheel from an index. `requirements` are its `Requires-Dist` lines.
    pub fn wheel(&self, name: &str, version: &str, files: &[&str], requirements: &[&str]) -> &Self {
        let folder = self.record(name, version, files);
        let lines: String = requirements.iter().map(|line| format!("Requires-Dist: {line}\n")).collect();
        self.file(
            &format!("{folder}/METADATA"),
            &format!("Name: {name}\n{lines}\nRequires-Dist: only-in-the-readme\n"),
        );
        self.file(&format!("{folder}/WHEEL"), "Wheel-Version: 1.0\n")
    }

    /// A library that needs `needs` and calls `calls`, none of which need exist.
    pub fn module(&self, file: &str, targets: &[&str], needs: &[&str], calls: &[&str]) -> &Self {
        let source: String = calls
            .iter()
            .enumerate()
            .map(|(n, name)| format!("void {name}(void); void call{n}(void) {{ {name}(); }}"))
            .collect();
        library_of(&self.0.join(file), &source, targets, needs);
        self
    }

    /// PyPI's torch for CUDA 12.1, with libraries to link against. Its libc10 defines `symbols`.
    pub fn linkable_torch(&self, version: &str, symbols: &[&str], requirements: &[&str]) -> &Self {
        self.torch(&format!("{version}+cu121"), TORCH_2_2).wheel("torch", version, &["torch/version.py"], requirements);
        let source: String = symbols.iter().map(|name| format!("void {name}(void) {{}}")).collect();
        library_of(&self.0.join("torch/lib/libc10.so"), &source, &[], &[]);
        let libc10 = self.0.join("torch/lib/libc10.so");
        let options = ["-shared", "-nostdlib", "-Wl,-soname,libtorch_cuda.so,-rpath,$ORIGIN", libc10.to_str().unwrap()];
        compile(&self.0.join("torch/lib/libtorch_cuda.so"), "", &[], &options);
        self
    }

    /// A package with one extension module.
    pub fn extension(&self, name: &str, version: &str, targets: &str, needs: &[&str]) -> &Self {
        let file = format!("{name}/_C.so");
        library(&self.0.join(&file), &Vec::from_iter(Some(targets).filter(|it| !it.is_empty())), needs);
        self.record(
            name,
            version.split("+cu").next().filter(|_| !version.contains("torch")).unwrap_or(version),
            &[&file],
        );
        self.file(&format!("{name}/version.py"), &format!("__version__ = '{version}'\n"))
    }

    /// `version` is such as `2.2.1+cu121` or `2.2.1+cpu`, and `targets` such as `sm_80 compute_80`.
    pub fn torch(&self, version: &str, targets: &str) -> &Self {
        let (release, variant) = version.split_once('+').unwrap();
        let cuda = variant
            .strip_prefix("cu")
            .map_or("None".to_owned(), |it| format!("'{}.{}'", &it[..it.len() - 1], &it[it.len() - 1..]));
        let hip = variant.strip_prefix("rocm").map_or("None".to_owned(), |it| format!("'{it}'"));
        let flags = targets
            .split_whitespace()
            .map(|it| format!("-gencode;arch=compute_{},code={it}", it.split_once('_').unwrap().1));
        self.record("torch", release, &["torch/version.py"]);
        self.file(
            "torch/version.py",
            &format!("__version__ = '{version}'\ncuda: Optional[str] = {cuda}\nhip = {hip}\n"),
        );
        self.file(
            "torch/include/ATen/cuda/CUDAConfig.h",
            &format!("#define NVCC_FLAGS_EXTRA \"{}\"\n", flags.collect::<Vec<_>>().join(";")),
        )
    }
}

/// A machine with a virtual environment in `.venv`, which is the default target.
pub fn with_venv(machine: &str, changes: &str) -> (Sandbox, Site) {
    let sandbox = Sandbox::new(machine, changes);
    let site = Site::venv(&sandbox, ".venv", "3.11");
    (sandbox, site)
}

pub const TORCH_1_12: &str = "sm_37 sm_50 sm_60 sm_70";
pub const TORCH_2_2: &str = "sm_50 sm_60 sm_70 sm_75 sm_80 sm_86 sm_90";
pub const TORCH_2_16: &str = "sm_75 sm_80 sm_86 sm_90 sm_100 sm_120";
