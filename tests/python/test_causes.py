"""Imports that fail for the environment's sake, mostly with no failed load. Each shows its fault first."""

import json
import shutil

import pytest
from support import TOOL, library, run

from installs import Installs, alarms, command, headlines

NUMPY_API = 'void* PyCapsule_GetPointer(); void* api(void) { return PyCapsule_GetPointer("%s"); }'


@pytest.fixture
def env(tmp_path):
    return Installs(tmp_path)


TOO_NEW = "raise ImportError('jit needs Arrays 1 or less')"


def test_an_unmet_requirement_in_the_traceback_is_the_cause(env):
    env.native("arrays", "2.0")
    env.native("jit", "1.0", TOO_NEW, ["arrays<2"])
    env.install("plots", "1.0", {"plots.py": ""}, ["arrays>=1,!=1.9"])
    (finding,) = env.doctor("import jit", "needs Arrays")
    assert finding["summary"] == "jit 1.0 requires arrays<2, and 2.0 is installed"
    assert command(finding) == "install --no-deps arrays<2,!=1.9"
    assert headlines(env.scan()) == ["warning unmet-requirement"]


def test_what_rules_the_required_release_out_moves_with_it(env):
    env.torch()
    env.native("arrays", "2.0")
    env.native("jit", "1.0", TOO_NEW, ["arrays<2"])
    env.install("plots", "1.0", {"plots.py": ""}, ["arrays>=2"])
    (finding,) = env.doctor("import jit", "needs Arrays")
    assert command(finding) == "install --upgrade jit torch==2.8.0"
    assert command(finding, 1) == "install arrays<2 plots torch==2.8.0"


def test_absent_requirements_come_in_one_command_but_for_one_with_a_stand_in(env):
    env.install("viewer-headless", "1.0", {"viewer.py": ""})
    env.install("app", "1.0", {"app.py": "import yaml"}, ["viewer", "rich>=13", "PyYAML"])
    (finding,) = env.doctor("import app", "No module named 'yaml'")
    assert command(finding) == "install pyyaml rich>=13"
    assert headlines(env.scan()) == ["note unmet-requirement"]


@pytest.mark.parametrize(
    ("source", "error"),
    [
        ("import jit; jit.nothing", "has no attribute"),
        ("import jit; jit.fit('arrays')", "bad input: arrays"),
        ("import jit, mine", "No module named 'mine'"),
        ("import jit; jit.load('mine')", "No module named 'mine'"),
        ("from arrays import nothing", "cannot import name"),
        ("try:\n import broken\nexcept ImportError:\n 1 / 0", "ZeroDivisionError"),
    ],
)
def test_the_users_own_bug_is_not_blamed_on_the_environment(env, source, error):
    env.install("arrays", "2.0", {"arrays.py": ""})
    code = "def fit(x): raise ValueError('bad input: ' + x)\ndef load(name): __import__(name)"
    env.install("jit", "1.0", {"jit.py": code}, ["arrays<2"])
    env.install("broken", "1.0", {"broken.py": "import absent"}, ["absent"])
    assert env.doctor(source, error) == []


def test_a_package_that_is_run_with_bad_arguments_is_not_blamed(env):
    env.install("arrays", "2.0", {"arrays.py": "def read(name): open(name)"})
    env.install("serve", "1.0", {"serve.py": "import arrays, sys\narrays.read(sys.argv[1])"}, ["arrays<2"])
    assert "No such file" in run(env.python, "-m", "serve", "typo").stderr
    assert alarms(env.tool("doctor", "--", env.python, "-m", "serve", "typo")) == []


def test_a_requirement_that_nothing_points_to_is_only_a_suspect(env):
    env.install("arrays", "2.0", {"arrays.py": ""})
    env.install("jit", "1.0", {"jit.py": "1 / 0"}, ["arrays<2"])
    assert headlines(env.doctor("import jit", "ZeroDivisionError")) == ["warning unmet-requirement"]


def test_a_neighbour_that_hides_the_one_a_package_came_with(env):
    env.install("crypto", "3.0", {"crypto.py": "FLAG = 1"})
    env.install("tls", "21.0", {"tls.py": "import crypto as lib\nlib.FLAG"})
    env.variables["PYTHONPATH"] = env.directory / "later"
    env.install("crypto", "42.0", {"crypto.py": ""}, site=env.variables["PYTHONPATH"])
    (finding,) = env.doctor("import tls", "no attribute 'FLAG'")
    assert finding["summary"] == "crypto 42.0 hides the crypto 3.0 that tls 21.0 came with"
    assert (finding["fixes"][0]["env"], finding["fixes"][0]["verified"]) == ({"PYTHONPATH": None}, True)


def test_a_name_that_a_neighbour_has_dropped(env):
    env.install("hub", "1.0", {"hub/__init__.py": ""})
    env.install("models", "0.2", {"models.py": "from hub import cached_download"}, ["hub"])
    (finding,) = env.doctor("import models", "cannot import name")
    assert finding["summary"] == "models 0.2 was written for another hub than 1.0"
    assert command(finding) == "install --upgrade models"


def test_an_undeclared_module_is_installed_only_if_its_project_is_known(env):
    env.install("setuptools", "82.0", {"setuptools/__init__.py": ""})
    env.install("clip", "1.0", {"clip.py": "import pkg_resources"})
    env.install("tool", "1.0", {"tool.py": "import helpers"})
    assert command(env.doctor("import clip", "pkg_resources")[0]) == "install --no-deps setuptools<81"
    (finding,) = env.doctor("import tool", "helpers")
    assert finding["code"] == "missing-module"
    assert not any("helpers" in fix["command"] for fix in finding["fixes"])


def test_a_python_that_was_built_without_a_module(env):
    (finding,) = env.doctor("raise ModuleNotFoundError(\"No module named '_lzma'\")", "_lzma")
    assert "liblzma-dev" in finding["fixes"][0]["text"]


def test_lost_and_changed_python_files(env):
    env.install("pure", "1.0", {"pure/__init__.py": "from . import part", "pure/part.py": ""})
    (env.site / "pure/part.py").write_text("raise ImportError('for another version')")
    (finding,) = env.doctor("import pure", "another version")
    assert finding["summary"] == "pure/part.py of pure 1.0 has changed since it was installed"
    shutil.rmtree(env.site / "pure")
    (finding,) = env.doctor("import pure", "No module named")
    assert command(finding).endswith("--force-reinstall --no-deps --no-cache-dir pure==1.0")


def test_a_leftover_module_hides_the_source_of_a_later_release(env):
    env.module("geom/_turn.so")
    env.install("geom", "1.0", {"geom/_turn.so": None, "geom/__init__.py": ""})
    env.install("geom", "2.0", {"geom/_turn.py": "widen = 1", "geom/__init__.py": "from ._turn import widen"})
    assert headlines(env.doctor("import geom", "cannot import name")) == ["error mixed-install"]
    (finding,) = alarms(env.scan())
    run(*finding["fixes"][0]["command"], check=True)
    assert (env.runs("import geom").returncode, env.scan()) == (0, [])


def test_a_compiled_form_from_a_wheel_of_its_own_is_no_leftover(env):
    env.install("geom", "2.0", {"geom/_turn.py": "", "geom/__init__.py": "from . import _turn"})
    env.module("geom/_turn.so")
    env.install("geom-speedups", "2.0", {"geom/_turn.so": None})
    env.install("geom", "1.0", {"geom/__init__.py": None})  # as `pip install --target --upgrade` leaves it
    (env.site / "geom-2.0.dist-info").touch()
    assert env.scan() == []


def test_an_environment_that_has_outlived_its_python(env):
    old = env.prefix / "lib/python3.6/site-packages"
    env.install("ops", "1.0", {"ops.py": ""}, site=old)
    assert headlines(env.doctor("import ops", "No module named")) == ["error stale-environment"]
    assert command(env.scan("ops")[0]) == "install ops==1.0"
    env.install("ops", "1.0", {"ops.py": ""})
    assert env.scan() == []


def test_a_module_for_numpy_1_is_an_error_only_where_it_is_imported(env):
    env.install("numpy", "2.2.6", {"numpy/__init__.py": ""})
    env.native("quick", "1.3", source=NUMPY_API % "numpy.core._multiarray_umath")
    (finding,) = env.scan()
    assert (finding["severity"], command(finding)) == ("error", "install --no-deps numpy<2")
    (env.site / "quick/__init__.py").write_text("try:\n from . import _C\nexcept ImportError:\n pass")
    assert headlines(env.scan()) == ["warning version-mismatch"]


@pytest.mark.parametrize(("core", "found"), [("core", ["error version-mismatch"]), ("_core", [])])
def test_a_cython_module_that_only_checks_numpys_types(env, core, found):
    env.install("numpy", "2.2.6", {"numpy/__init__.py": ""})
    texts = (
        f'"numpy.{core}.umath failed to import", "%s.%s size changed, may indicate binary incompatibility"'
    )
    env.native(
        "dates",
        "1.6",
        source=f"void* PyImport_AddModule(); void* add() {{ return PyImport_AddModule({texts}); }}",
    )
    assert headlines(env.scan()) == found


def test_a_module_for_a_later_numpy(env):
    env.install("numpy", "1.21.6", {"numpy/__init__.py": ""})
    message = "module was compiled against NumPy C-API version 0x%x (NumPy 1.23) but"
    env.native("quick", "2.0", source=NUMPY_API % message)
    assert command(env.scan()[0]) == "install --no-deps numpy>=1.23,<2"


def test_a_conda_package_whose_library_package_was_removed(env):
    files = {"trees/__init__.py": "raise OSError('Could not load libspatial_c library')"}
    info = env.install("trees", "1.0", files)
    (info / "INSTALLER").write_text("conda\n")
    meta = env.prefix / "conda-meta"
    meta.mkdir()
    paths = [
        str(path.relative_to(env.prefix)) for path in (env.site / "trees/__init__.py", info / "METADATA")
    ]
    (meta / "trees-1.0-h0_0.json").write_text(
        json.dumps({"files": paths, "depends": ["libspatial >=2", "libother"]})
    )
    (finding,) = env.doctor("import trees", "Could not load")
    assert (finding["code"], finding["culprit"]) == ("unmet-requirement", "libspatial")
    assert "libspatial" in command(finding) and "libother" not in command(finding)
    (meta / "libspatial-2.0-h0_0.json").write_text('{"files": []}')
    assert env.doctor("import trees", "Could not load") == []


def test_torch_for_numpy_1_is_an_error_only_when_an_array_is_asked_for(env):
    env.torch()
    env.install("numpy", "2.2.6", {"numpy/__init__.py": ""})
    env.install("scipy", "1.18", {"scipy.py": ""}, ["numpy>=2"])
    part = library(env.site / "torch/lib/libtorch_python.so", NUMPY_API % "numpy.core._multiarray_umath")
    start = f"import torch, ctypes; ctypes.CDLL('{part}')\n"
    assert headlines(env.doctor(start + "1 / 0", "ZeroDivision")) == ["warning version-mismatch"]
    (finding,) = env.doctor(start + "raise RuntimeError('Numpy is not available')", "not available")
    assert (finding["severity"], command(finding)) == ("error", "install numpy<2 scipy torch==2.8.0")


def test_packages_that_must_move_together_get_one_command(env):
    env.torch()
    for name, version in (("torchvision", "0.22.0"), ("torchaudio", "2.7.0")):
        env.for_old_torch(f"{name}/_C.so")
        env.install(
            name, version, {f"{name}/_C.so": None, f"{name}/__init__.py": "import torch; from . import _C"}
        )
    expected = "install torchaudio==2.8.* torchvision==0.23.* torch==2.8.0"
    assert [command(finding) for finding in alarms(env.scan())] == [expected, expected]


@pytest.mark.parametrize("editable", [True, False])
def test_a_package_from_a_directory_is_rebuilt_and_never_taken_by_name(env, editable):
    env.torch()
    checkout = env.directory / "my checkout"
    checkout.mkdir()
    home = checkout if editable else env.site
    env.for_old_torch(home / "torchvision/_C.so")
    (home / "torchvision/__init__.py").write_text("import torch; from . import _C")
    files = {"link.pth": str(checkout)} if editable else {"torchvision/_C.so": None}
    origin = {"url": checkout.as_uri(), "dir_info": {"editable": editable}}
    env.install("torchvision", "0.22.0", files, origin=origin)
    (finding,) = env.doctor("import torchvision", "undefined symbol")
    assert finding["summary"].startswith("torchvision 0.22.0 ")
    assert command(finding).endswith(f"--no-build-isolation {'--editable ' * editable}{checkout}")
    assert [fix["command"] for fix in finding["fixes"][1:] if fix["command"]] == []


@pytest.mark.parametrize(
    ("path", "option"), [("/tmp/pip-install-x1/ops/a.cpp", "--no-binary"), ("a", "--upgrade")]
)
def test_a_build_from_an_sdist_is_rebuilt_first(env, path, option):
    env.torch()
    env.for_old_torch("ops/_C.so", f'const char* file = "{path}";')
    files = {"ops/_C.so": None, "ops/__init__.py": "import torch; from . import _C"}
    env.install("ops", "1.0", files, tag="cp311-cp311-linux_x86_64")
    assert option in command(alarms(env.scan())[0])


@pytest.mark.parametrize(
    ("file", "entry"),
    [
        (".cache/torch_extensions/py311_cpu/adam/adam.so", ".cache/torch_extensions/py311_cpu/adam"),
        ("torchinductor_me/ab/cabc.main.so", "torchinductor_me/ab/cabc.main.so"),
        (f".triton/cache/{'A' * 52}/cuda_utils.so", f".triton/cache/{'A' * 52}/cuda_utils.so"),
        ("project/build/adam.so", None),
    ],
)
def test_a_bad_file_in_a_cache_is_removed(env, file, entry):
    path = env.directory / file
    path.parent.mkdir(parents=True)
    path.touch()
    (path.parent / "build.ninja").touch()
    (finding,) = env.doctor(f"import ctypes; ctypes.CDLL('{path}')", "file too short")
    assert finding["fixes"][0]["command"] == (["rm", "-r", str(env.directory / entry)] if entry else [])


def test_a_link_that_lacked_a_library(env):
    wheel = library(env.site / "nvidia/rare/lib/librare.so.10", "")
    build = env.directory / "build"
    build.mkdir()
    (build / "build.ninja").write_text(f"ldflags = -L{wheel.parent} -lm -lstdc++ -lrare\nbuild op.so: link\n")
    link = ["gcc", "-shared", f"-L{wheel.parent}", "-lrare", "-o", build / "op.so"]
    (built,) = env.doctor(f"raise RuntimeError({run(*link).stderr!r})", "cannot find -lrare")
    (waited,) = env.doctor(f"import ctypes; ctypes.CDLL('{build}/op.so')", "cannot open")
    assert built["culprit"] == waited["culprit"] == "librare.so"
    run(*waited["fixes"][0]["command"], check=True)
    run(*link, check=True)


def test_an_exception_that_names_the_file_in_its_own_words(env):
    env.variables["LD_LIBRARY_PATH"] = env.directory / "lib"
    library(env.directory / "lib/libparts-1a2b3c4d.so", "", "-Wl,-soname,libparts.so.12.1")
    source = '#include <dlfcn.h>\nint run(void) { return dlopen("libparts.so.12.1", RTLD_NOW) != 0; }'
    compiler = library(env.directory / "lib/libcompiler.so", source)
    script = f"import ctypes\nassert ctypes.CDLL('{compiler}').run(), 'failed to open %s.' % NAME"
    assert env.doctor(script.replace("NAME", "'my data'"), "failed to open") == []
    script = script.replace("NAME", "'libparts.so.12.1'")
    (finding,) = env.doctor(script, "failed to open")
    run(*finding["fixes"][0]["command"], check=True)
    assert env.runs(script).returncode == 0


def test_a_dlopen_in_a_constructor_whose_error_the_caller_finds(env):
    driver = library(env.directory / "wsl/libcuda.so.1", "")
    shutil.copy(driver, driver.with_name("libcuda.so"))
    headers = "#include <dlfcn.h>\n#include <stdio.h>\n#include <stdlib.h>\n"
    start = (
        '__attribute__((constructor)) void start(void) { if (dlopen("libcuda.so", RTLD_LAZY)) dlerror(); }'
    )
    library(env.directory / "lib/libpart.so", headers + start)
    use = 'void run(void) { dlopen("libpart.so", RTLD_LAZY); char* e = dlerror(); if (e) fputs(e, stderr), abort(); }'
    main = library(env.directory / "lib/libmain.so", headers + use, "-Wl,-rpath,$ORIGIN")
    script = f"import ctypes; ctypes.CDLL('{driver}'); ctypes.CDLL('{main}').run()"
    if env.runs(script).returncode == 0:
        pytest.skip("this machine has libcuda.so")
    (finding,) = env.doctor(script, "libcuda.so: cannot open")
    assert (finding["culprit"], finding["fixes"][0]["verified"]) == ("libcuda.so", True)
    guarded = run(TOOL, "run", "--", env.python, "-c", script, **env.variables)
    assert guarded.stderr.startswith(env.runs(script).stderr)


def test_a_name_without_a_version_gets_a_link(env):
    env.variables["LD_LIBRARY_PATH"] = library(env.directory / "lib/libdev.so.1", "").parent
    script = "import ctypes; ctypes.CDLL('libdev.so.1'); ctypes.CDLL('libdev.so')"
    (finding,) = env.doctor(script, "cannot open")
    run(*finding["fixes"][0]["command"], check=True)
    assert env.runs(script).returncode == 0


def test_a_lost_link_beside_a_newer_runtime(env):
    env.variables["LD_LIBRARY_PATH"] = library(env.directory / "system/librt9.so.6", "int rt9_one;").parent
    newer = library(env.prefix / "lib/librt9.so.6.0.9", "int rt9_one, rt9_two;", "-Wl,-soname,librt9.so.6")
    rpath = f"-Wl,--disable-new-dtags,-rpath,{newer.parent}"
    env.module("app.so", "extern int rt9_two; int run(void) { return rt9_two; }", newer, rpath)
    (finding,) = env.doctor("import app", "rt9_two")
    run(*finding["fixes"][0]["command"], check=True)
    assert env.runs("import app").returncode == 0


def test_the_environments_copy_is_not_blamed_for_a_strangers(env):
    for home, name in ((env.prefix / "lib", "own"), (env.directory / "base", "other")):
        core = library(home / "libcore.so", f"int part_{name};")
        library(home / "liblayer.so", f"extern int part_{name}; int* p = &part_{name};", core)
    env.module("ops.so", "", home / "liblayer.so", core, f"-Wl,--enable-new-dtags,-rpath,{home}")
    (finding,) = env.doctor(
        f"import ctypes; ctypes.CDLL('{env.prefix}/lib/libcore.so'); import ops", "part_other"
    )
    assert finding["culprit"] == str(home / "liblayer.so")
    assert finding["fixes"][0]["env"] == {"LD_LIBRARY_PATH": str(env.prefix / "lib")}


@pytest.mark.parametrize(
    ("name", "words"),
    [("libzbar.so.0", "apt install libzbar0, or dnf install zbar"), ("libcudss.so.0", "cuDSS")],
)
def test_an_absent_library_gets_its_package(env, name, words):
    env.module("ops.so", "", library(env.directory / "far/away" / name, ""))
    if env.runs("import ops").returncode == 0:
        pytest.skip(f"this machine has {name}")
    assert words in env.scan()[0]["fixes"][0]["text"]


def test_a_toolkit_that_a_container_has_not_mounted(env):
    env.module("ops.so", "", library(env.directory / "far/away/libcufft.so.9", ""))
    env.variables["CUDA_HOME"] = env.directory / "cuda"
    (toolkit := env.directory / "cuda/targets/aarch64-linux/lib").mkdir(parents=True)
    (toolkit / "libcudart_static.a").touch()
    assert "--runtime nvidia" in env.doctor("import ops", "cannot open")[0]["fixes"][0]["text"]


def test_native_code_that_could_not_import_a_module(env):
    env.torch()
    compiler = library(env.directory / "libacl_op_compiler.so", "void abort(); void run(void) { abort(); }")
    start = f"import ctypes; compiler = ctypes.CDLL('{compiler}')\n"
    assert env.doctor(start + "1 / 0", "ZeroDivision") == []
    (finding,) = env.doctor(start + "raise RuntimeError('error code is 500001')", "500001")
    assert command(finding).startswith("install decorator attrs sympy cffi protobuf pyyaml")


@pytest.mark.parametrize(("use", "is_offered"), [("", True), ("device = 'npu:0'", False)])
def test_no_fix_switches_off_the_device_in_use(env, use, is_offered):
    env.module("torch_npu/_C.so", "", library(env.directory / "far/away/libhccl.so", ""))
    autoload = "import os\nif os.getenv('TORCH_DEVICE_BACKEND_AUTOLOAD') != '0': __import__('torch_npu._C')"
    env.install("torch", "2.8.0", {"torch/__init__.py": autoload})
    (finding,) = env.doctor(f"import torch\n{use}", "libhccl.so")
    assert any("AUTOLOAD" in fix["text"] for fix in finding["fixes"]) == is_offered


def test_pybind11s_abi_in_a_module_that_does_not_link_torch(env):
    env.torch()
    part = library(
        env.site / "torch/lib/libtorch_python.so", 'const char* tag = "__pybind11_internals_v5__";'
    )
    env.module("ops.so", 'const char* tag = "__pybind11_internals_v4__";')
    script = f"import ctypes; ctypes.CDLL('{part}'); import ops\nraise ImportError('unknown base type \"%s\"' % NAME)"
    assert env.doctor(script.replace("NAME", "'mine::Base'"), "unknown base") == []
    assert "pybind11" in env.doctor(script.replace("NAME", "'c10d::Backend'"), "unknown base")[0]["summary"]
