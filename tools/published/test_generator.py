"""The generator against an index of made-up wheels, served on the loopback address."""

import io
import os
import subprocess
import sys
import tempfile
import threading
import unittest
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

PACKAGES = """torch = { since = "1.0", cuda_in = "torch/version.py", code_in = "torch/CUDAConfig.h" }"""


class Server(ThreadingHTTPServer):
    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.wheels: dict[str, bytes] = {}
        self.opened: set[str] = set()
        self.honours_ranges = True

    def publish(self, folder: str, version: str, cuda: str) -> str:
        contents = io.BytesIO()
        with zipfile.ZipFile(contents, "w") as wheel:
            wheel.writestr("torch/version.py", f"cuda: Optional[str] = '{cuda}'")
            wheel.writestr("torch/CUDAConfig.h", "-gencode;arch=compute_130,code=sm_130")
            requirements = ['nvidia-nccl-cu14==3.0; platform_system == "Linux"', 'nvidia-x; os_name == "nt"']
            requirements += ["filelock", "sympy>=1.13", 'optree>=0.13; extra == "optree"']
            wheel.writestr("torch.dist-info/METADATA", "".join(f"Requires-Dist: {it}\n" for it in requirements))
        path = f"/{folder}/torch/torch-{version}-cp317-cp317-manylinux_2_34_x86_64.whl"
        self.wheels[path] = contents.getvalue()
        return path

    def publish_pure(self, name: str, version: str, *, needs: list[str], python: str = "py3") -> None:
        contents = io.BytesIO()
        with zipfile.ZipFile(contents, "w") as wheel:
            wheel.writestr("it.dist-info/METADATA", "".join(f"Requires-Dist: {it}\n" for it in needs))
        self.wheels[f"/simple/{name}/{name.replace('-', '_')}-{version}-{python}-none-any.whl"] = contents.getvalue()

    def publish_source(self, name: str, files: dict[str, str], version: str = "1") -> None:
        contents = io.BytesIO()
        with zipfile.ZipFile(contents, "w") as archive:
            for path, text in files.items():
                archive.writestr(f"{name}-{version}/{path}", text)
        self.wheels[f"/simple/{name}/{name}-{version}.zip"] = contents.getvalue()


class Handler(BaseHTTPRequestHandler):
    server: Server

    def do_GET(self) -> None:
        wheel = self.server.wheels.get(self.path.replace("%2B", "+"))
        if wheel is None:
            links = "".join(f'<a href="{path}">x</a>' for path in self.server.wheels if path.startswith(self.path))
            self.reply(200, links.encode(), "Content-Type", "text/html")
            return
        self.server.opened.add(self.path)
        # Each wheel is smaller than the first range that is asked for.
        is_range = self.server.honours_ranges and "Range" in self.headers
        self.reply(206 if is_range else 200, wheel, "Content-Range", f"bytes 0-/{len(wheel)}")

    def reply(self, status: int, body: bytes, header: str, value: str) -> None:
        self.send_response(status)
        self.send_header(header, value)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: object) -> None:
        pass


class Generator(unittest.TestCase):
    def setUp(self) -> None:
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        (self.folder / "packages.toml").write_text(PACKAGES)
        self.server = self.enterContext(Server())
        threading.Thread(target=self.server.serve_forever).start()
        self.addCleanup(self.server.shutdown)
        self.url = f"http://127.0.0.1:{self.server.server_port}"

    def generate(self, *options: str) -> tuple[int, str]:
        table = self.folder / "table.txt"
        paths = ["--table", str(table), "--packages", str(self.folder / "packages.toml")]
        environment = {**os.environ, "PIP_INDEX_URL": f"{self.url}/simple", "NO_PROXY": "127.0.0.1"}
        command = [sys.executable, "-B", str(Path(__file__).parent), *paths, *options]
        status = subprocess.run(command, env=environment, capture_output=True, timeout=60, check=False).returncode
        return status, table.read_text()

    def test_a_new_release_is_read_and_an_old_one_is_not_read_again(self) -> None:
        self.server.publish("simple", "3.0.0", "14.0")
        self.generate()
        self.server.opened.clear()
        new = self.server.publish("simple", "3.1.0", "14.0")
        status, table = self.generate()
        row = "3.0.0 3.1.0 | pypi | linux-x86_64 | 3.17 | 2.34 | binary | 14.0 | sm_130 | - | "
        self.assertEqual((status, self.server.opened), (0, {new}))
        self.assertIn(f"{row}nvidia-nccl-cu14==3.0 & sympy>=1.13\n", table)
        self.assertIn("newest-python: 3.17\n", table)

    def test_a_new_folder_of_torchs_index_is_found_and_not_marked_as_from_the_matrix(self) -> None:
        self.server.publish("simple", "3.0.0", "14.0")
        self.server.publish("whl/cu140", "3.0.0+cu140", "14.0")
        status, table = self.generate("--torch-index", f"{self.url}/whl")
        self.assertEqual(status, 0)
        self.assertIn("3.0.0 | cu140 | linux-x86_64 | 3.17 | 2.34 | binary | 14.0 | sm_130 |", table)

    def test_a_requirement_that_pip_refuses_is_marked_and_still_read(self) -> None:
        self.server.publish_pure("torch", "3.0.0", needs=["sympy (>=1.9.*)"])
        self.assertIn(" | ! & sympy>=1.9\n", self.generate()[1])

    def test_a_bound_on_which_the_wheels_of_a_release_differ_is_left_out(self) -> None:
        self.server.publish_pure("torch", "3.0.0", needs=["sympy>=1", "h5py<3.15"], python="cp310")
        self.server.publish_pure("torch", "3.0.0", needs=["sympy>=1", "h5py~=3.15.1"], python="cp314")
        self.assertIn(" | sympy>=1\n", self.generate()[1])

    def test_a_server_that_ignores_ranges_leaves_the_release_unread(self) -> None:
        self.server.publish("simple", "3.0.0", "14.0")
        self.server.honours_ranges = False
        status, table = self.generate()
        self.assertEqual(status, 1)
        self.assertIn("| binary | ? | ? | ? | ?\n", table)

    def test_the_survey_vouches_only_for_what_it_read_to_the_end(self) -> None:
        self.server.publish("simple", "3.0.0", "14.0")
        releases = {
            "leaf 1": ['torch; extra == "ml"'],
            "plain 1": ["leaf", 'torch<2; os_name == "nt"'],
            "through-extra 1": ["leaf[ml]"],
            "lost 1": ["absent"],
            "pinning 1": ["torch==2.0"],
            "reformed 1": ["torch<2"],
            "reformed 2": ["torch>=2"],
            "nostalgic 1": ["reformed<2"],
        }
        for release, needs in releases.items():
            self.server.publish_pure(*release.split(), needs=needs)
        (self.folder / "names").write_text(" ".join(release.split()[0] for release in releases))
        _, table = self.generate("--survey", str(self.folder / "names"))
        lines = "once-held-back: reformed<2\nsurveyed: leaf plain\nsurveyed torch: reformed through-extra\n"
        self.assertIn(lines, table)
        self.assertIn(lines, self.generate()[1])
        self.assertIn(lines, self.generate("--survey")[1])

    def test_a_name_without_a_file_for_linux_is_absent(self) -> None:
        self.server.publish("simple", "3.0.0", "14.0")
        self.server.publish_pure("present", "1", needs=[])
        self.server.wheels["/simple/windows/windows-1-py3-none-win_amd64.whl"] = b""
        (self.folder / "names").write_text("present windows nowhere")
        absent = self.generate("--survey", str(self.folder / "names"))[1].partition("absent: ")[2].splitlines()[0]
        self.assertEqual({"present", "windows", "nowhere"} & set(absent.split()), {"windows", "nowhere"})

    def test_an_extra_is_plain_if_it_brings_and_holds_back_no_more_than_the_package(self) -> None:
        self.server.publish("simple", "3.0.0", "14.0")
        needs = {"speech": "leaf", "dev": "leaf", "ml": "bringer", "lost": "absent", "old": "torch<2"}
        for name, own in {"bare": [], "with-torch": ["torch"]}.items():
            self.server.publish_pure(name, "1", needs=own + [f'{it}; extra == "{key}"' for key, it in needs.items()])
        self.server.publish_pure("leaf", "1", needs=[])
        self.server.publish_pure("bringer", "1", needs=["torch"])
        (self.folder / "names").write_text("bare with-torch")
        lines = "\nplain-extras: bare[speech] with-torch[ml,speech]\nsurveyed: bare\nsurveyed torch: with-torch\n"
        self.assertIn(lines, self.generate("--survey", str(self.folder / "names"))[1])
        self.assertIn(lines, self.generate("--survey")[1])

    def test_every_release_of_a_common_package_is_read_for_what_it_asks_of_numpy(self) -> None:
        (self.folder / "packages.toml").write_text(f'{PACKAGES}\nnumpy = {{ since = "1.0" }}')
        self.server.publish("simple", "3.0.0", "14.0")
        releases = {
            "numpy 2.1.0": [],
            "h5py 1": ['numpy<2; python_version < "3.9"'],
            "h5py 2": ["numpy<2"],
            "h5py 3": ['numpy<2; python_version == "3.10"'],
            "h5py 4": ["numpy"],
            "trimesh 1": ["h5py<3"],
            "trimesh 2": ["absent"],
            "trimesh 3": ["h5py"],
        }
        for release, needs in releases.items():
            self.server.publish_pure(*release.split(), needs=needs)
        self.assertIn("\nnumpy-1-only-in: h5py[2,3] trimesh[1,2]\n", self.generate("--survey")[1])

    def test_a_name_given_once_to_every_release_stays_among_those_read_whole(self) -> None:
        (self.folder / "packages.toml").write_text(f'{PACKAGES}\nnumpy = {{ since = "1.0" }}')
        self.server.publish("simple", "3.0.0", "14.0")
        for release, needs in {"numpy 2.1.0": [], "rare 1": ["numpy<2"], "rare 2": ["numpy"]}.items():
            self.server.publish_pure(*release.split(), needs=needs)
        (self.folder / "names").write_text("rare")
        line = "\nnumpy-1-only-in: rare[1]\n"
        self.assertIn(line, self.generate("--survey", "--every-release", str(self.folder / "names"))[1])
        self.assertIn(line, self.generate("--survey")[1])

    def test_a_source_release_is_known_unless_it_would_be_compiled_for_a_framework(self) -> None:
        self.server.publish("simple", "3.0.0", "14.0")
        listed = {"it.egg-info/PKG-INFO": "", "it.egg-info/requires.txt": "torch\n[:os_name == 'nt']\ntorch<2\n"}
        sources = {
            "pure": listed,
            "compiled": {**listed, "kernel.cu": ""},
            "modern": {"PKG-INFO": "Requires-Dist: torch\n"},
            "silent": {"PKG-INFO": "Name: silent\n"},
            "ancient": {"PKG-INFO": "", "setup.py": "from distutils.core import setup\nsetup(name='ancient')"},
            "needy": {"PKG-INFO": "", "setup.py": "from distutils.core import setup\nsetup(install_requires=NEEDS)"},
        }
        for name, files in sources.items():
            self.server.publish_source(name, files)
        (self.folder / "names").write_text(" ".join(sources))
        _, table = self.generate("--survey", str(self.folder / "names"))
        self.assertIn("\nsurveyed: ancient\nsurveyed torch: modern pure\n\n", table)

    def test_source_releases_that_an_isolated_build_fails_on_are_listed_in_runs(self) -> None:
        self.server.publish("simple", "3.0.0", "14.0")
        old = {"setup.py": "from pkg_resources import parse_version"}
        invalid = {"setup.py": "", "it.egg-info/PKG-INFO": "", "it.egg-info/requires.txt": "[all]\nopencv-python>=3."}
        releases = {
            "old 1": old,
            "old 2": old,
            "old 3": {"setup.py": ""},
            "old 4": old,
            "guarded 1": {"setup.py": "try:\n    import pkg_resources\nexcept ImportError:\n    pass"},
            "capped 1": {**old, "pyproject.toml": "[build-system]\nrequires = ['setuptools<80']"},
            "invalid 1": invalid,
            "bare 1": {"setup.py": "import os, numpy as np"},
            "declared 1": {"setup.py": "import Cython", "pyproject.toml": "[build-system]\nrequires = ['cython']"},
            "wheeled 1": old,
        }
        for release, files in releases.items():
            name, version = release.split()
            self.server.publish_source(name, files, version)
        self.server.publish_pure("wheeled", "1", needs=[])
        (self.folder / "names").write_text(" ".join(it.split()[0] for it in releases))
        lines = "\nbuild-imports numpy: bare[1-]\nbuild-imports pkg_resources: old[1-3,4-]\n"
        lines += "gives-invalid-requirement: invalid[1-]\n"
        self.assertIn(lines, self.generate("--survey", str(self.folder / "names"))[1])
        self.server.publish_pure("old", "5", needs=[])
        self.assertIn(lines.replace("4-", "4-5"), self.generate("--survey")[1])

    def test_releases_whose_wheels_are_all_for_older_pythons_are_listed_in_runs(self) -> None:
        self.server.publish("simple", "3.0.0", "14.0")
        for name in ["closed", "easy", "pillow"]:
            for version, minor in [("1", 15), ("2", 16), ("3", 17)]:
                path = f"/simple/{name}/{name}-{version}-cp3{minor}-cp3{minor}-manylinux_2_17_x86_64.whl"
                self.server.wheels[path] = b""
                if name != "closed":
                    self.server.publish_source(name, {"setup.py": ""}, version)
        (self.folder / "names").write_text("closed easy pillow")
        lines = "\nno-wheel-for 3.16: closed[1-2] pillow[1-2]\nno-wheel-for 3.17: closed[1-3] pillow[1-3]\n"
        table = self.generate("--survey", str(self.folder / "names"))[1]
        self.assertIn(lines, table)
        self.assertNotIn("no-wheel-for 3.15", table)
        self.assertIn(lines, self.generate()[1])
        del self.server.wheels["/simple/closed/closed-2-cp316-cp316-manylinux_2_17_x86_64.whl"]
        self.assertIn("\nno-wheel-for 3.16: closed[1-] ", self.generate("--survey")[1])

    def test_a_compiled_source_release_has_the_targets_of_its_setup_script_unless_it_works_them_out(self) -> None:
        self.server.publish("simple", "3.0.0", "14.0")
        entry = '{ since = "0", code = "?", in_source = true }'
        (self.folder / "packages.toml").write_text(f"{PACKAGES}\nfixed = {entry}\nopen = {entry}")
        files = {"it.egg-info/PKG-INFO": "", "it.egg-info/requires.txt": "torch\n", "kernel.cu": ""}
        script = '# add("arch=compute_75,code=sm_75")\nadd("arch=compute_80,code=sm_80")\n'
        self.server.publish_source("fixed", {**files, "setup.py": script})
        self.server.publish_source("open", {**files, "setup.py": script + 'add(f"arch=compute_{sm},code=sm_{sm}")'})
        _, table = self.generate()
        self.assertRegex(table, r"\[fixed\].*\n.*\| source \| \? \| sm_80 \| - \| torch\n")
        self.assertRegex(table, r"\[open\].*\n.*\| source \| \? \| \? \| - \| torch\n")

    def test_a_source_release_of_jax_names_the_builds_on_its_own_index(self) -> None:
        self.server.publish("simple", "3.0.0", "14.0")
        (self.folder / "packages.toml").write_text(f'{PACKAGES}\njax = {{ since = "0" }}\njaxlib = {{ since = "0" }}')
        needs = "numpy\n[cuda]\njaxlib==0.4.25+cuda12.cudnn89\n"
        self.server.publish_source("jax", {"it.egg-info/PKG-INFO": "", "it.egg-info/requires.txt": needs})
        self.server.publish_pure("jaxlib", "1", needs=[])
        _, table = self.generate()
        self.assertIn("| source pure | - | - | cuda | jaxlib==0.4.25+cuda12.cudnn89;", table)
        self.assertIn("\n0.4.25+cuda12.cudnn89 | jax | linux-x86_64 | 3.9-3.12 | 2.17 | binary matrix | 12.3 | sm_50", table)


if __name__ == "__main__":
    unittest.main()
