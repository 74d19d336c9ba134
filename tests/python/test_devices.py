"""Drivers and device code, with a mock driver and a mock machine. tests/slow/test_real_devices.py has real ones."""

import json
import struct

import pytest
from support import TOOL, library, run
from wheelhouse import Repairable, reasons

TORCH = """
import ctypes
from . import version
ctypes.CDLL(__path__[0] + '/lib/libtorch_global_deps.so')
def ones(count, device):
    if error := ctypes.CDLL('libcuda.so.1').cuInit(0):
        raise RuntimeError(f'Error {error}: from the driver')
    return Tensor()
class Tensor:
    __add__ = sum = lambda self, *_: self
    item = lambda self: 16
"""


def fatbin(*targets):
    """C source of one unit, for targets such as sm_80 and compute_80. Its PTX is 9.2."""
    entries = b""
    for target in targets:
        kind, number = target.split("_")
        flags = 0x8000 | (0x100000 if number.endswith("a") else 0)
        entries += struct.pack(
            "<HxxIQ8xHHI8xQ8xQ8x", 2 if kind == "sm" else 1, 64, 8, 2, 9, int(number.rstrip("a")), flags, 9000
        )
    data = ",".join(map(str, struct.pack("<IHHQ", 0xBA55ED50, 1, 16, len(entries)) + entries))
    return f'asm(".pushsection .nv_fatbin,\\"a\\"\\n.byte {data}\\n.popsection");'


class Machine(Repairable):
    def __init__(self, directory):
        super().__init__(directory)
        self.directory = directory
        (self.site / "torch/version.py").write_text("__version__ = '2.8'\ncuda = '13.0'\n")
        (self.site / "torch/__init__.py").write_text(TORCH)
        self.mounts = []

    def package(self, name, *targets, version="1.0", **files):
        more = {
            f"{name}/{file}.so": library(self.directory / f"{file}.so", fatbin(*has)).read_bytes()
            for file, has in files.items()
        }
        return self.house.extension(name, version, "2.8", source=fatbin(*targets), files=more)

    def driver(self, version, place="driver", status=0, gpu=86):
        source = f"""char version[] = "{version}";
            int cuInit(int f) {{ return {status}; }} int cuDriverGetVersion(int *v) {{ return 0; }}
            int cuDeviceGetCount(int *n) {{ *n = 1; return 0; }} int cuDeviceGet(int *d, int i) {{ return 0; }}
            int cuDeviceGetAttribute(int *v, int a, int d) {{ *v = a == 75 ? {gpu // 10} : {gpu % 10}; return 0; }}
            int cuDeviceGetName(char *n, int size, int d) {{ __builtin_strcpy(n, "Mock GPU"); return 0; }}"""
        file = library(self.directory / place / f"libcuda.so.{version}", source, "-Wl,-soname,libcuda.so.1")
        file.with_name("libcuda.so.1").symlink_to(file.name)
        self.variables["LD_LIBRARY_PATH"] = (
            f"{file.parent}:{self.variables.get('LD_LIBRARY_PATH', '')}".rstrip(":")
        )
        return file

    def has(self, top, files):
        """From here on `top` holds just these files."""
        if run("unshare", "-m", "true").returncode != 0:
            pytest.skip("a mock machine needs a mount namespace")
        for name, text in files.items():
            (path := self.directory / "machine" / top[1:] / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
        self.mounts.append(f"mount --bind {self.directory}/machine{top} {top}")

    def has_gpu(self, device):
        self.has(
            "/sys/bus/pci/devices", {"0/vendor": "0x10de\n", "0/class": "0x030200\n", "0/device": device}
        )

    @property
    def launcher(self):
        return (
            ["unshare", "-m", "sh", "-ec", "; ".join([*self.mounts, 'exec "$@"']), "sh"]
            if self.mounts
            else []
        )

    def tool(self, command, *arguments, **variables):
        done = run(
            *self.launcher, TOOL, command, "--format", "json", *arguments, **{**self.variables, **variables}
        )
        return json.loads(done.stdout)

    def findings(self, *arguments):
        found = self.tool("scan", "--python", self.prefix, *arguments)["findings"]
        return [f"{one['severity']} {one['code']} {one['package']}" for one in found]

    def doctor(self, *arguments):
        return self.tool("doctor", "--python", self.prefix, *arguments)


@pytest.fixture
def env(tmp_path):
    return Machine(tmp_path)


def test_a_package_is_blamed_only_if_none_of_its_code_runs(env):
    env.add(env.package("old", "sm_75"))
    env.add(env.package("attention", "sm_80", hopper=["sm_90a"]))
    env.add(env.package("portable", "sm_75", "compute_75"))
    env.add(env.package("nvidia_cufft", "sm_52"))
    assert env.findings() == []
    assert env.findings("--device", "9.0") == ["error no-device-code old 1.0"]
    assert env.findings("--device", "sm_90", "--driver", "580") == [
        "error no-device-code old 1.0",
        "error driver-mismatch portable 1.0",
    ]
    assert env.findings("--device", "sm_75", "--device", "sm_86", "portable") == []
    assert env.findings("--device", "sm_87", "attention") == ["note no-device-code attention 1.0"]
    assert env.findings("--driver", "575", "--driver", "580") == ["error driver-mismatch torch 2.8"]


def test_an_image_is_judged_for_the_named_machine_alone(env):
    env.add(env.package("old", "sm_75"))
    env.driver("550.54.15")
    assert env.findings() == ["warning driver-mismatch torch 2.8"]
    assert env.findings("--root", "/") == []
    assert env.findings("--root", "/", "--device", "sm_90") == ["error no-device-code old 1.0"]


def test_this_machines_gpu_is_a_warning_and_rules_out_a_candidate(env):
    env.add(env.package("old", "sm_75"))
    env.add(env.house.extension("ops", "1.0", "2.7"))
    env.package("ops", "sm_90", version="1.1")
    wheel = env.package("ops", "sm_80", version="1.2")
    env.driver("580.65.06")
    env.has_gpu("0x2330")
    assert "warning no-device-code old 1.0" in env.findings()
    assert env.findings("--with", wheel) == ["error no-device-code ops 1.2"]
    report = env.tool("repair", "--python", env.prefix, "--dry-run", "ops")
    assert report["changes"] == ["ops 1.0 -> 1.1"] and "no GPU code for sm_90" in reasons(report)["ops 1.2"]

    (env.site / "torch/version.py").write_text("__version__ = '2.8'\ncuda = None\n")
    assert env.findings("torch") == ["note no-device-code torch 2.8"]


def test_a_jetson_is_known_from_its_files(env):
    env.add(env.package("ops", "sm_72"))
    env.driver("1.1")
    env.has("/proc", {"device-tree/compatible": "nvidia,p3768-0000\0nvidia,tegra234\0", "self/exe": ""})
    env.has("/etc", {"nv_tegra_release": "# R36 (release), REVISION: 4.3, GCID: 1\n"})
    assert env.findings() == ["warning no-device-code ops 1.0", "warning driver-mismatch torch 2.8"]


def test_doctor_says_on_what_it_was_healthy(env):
    assert env.doctor()["device"] is None
    env.driver("580.65.06")
    for what in ([], ["--", env.python, "-c", "import torch"]):
        report = env.doctor(*what)
        assert report["healthy"] and report["device"] == {
            "name": "Mock GPU",
            "driver": "580.65.06",
            "works": True,
        }
    env.driver("580.65.06", "no_gpu", status=100)
    assert env.doctor()["device"] is None


def test_a_command_that_falls_back_on_the_cpu_is_not_healthy(env):
    env.driver("595.45.04", status=999)
    report = env.doctor("--", env.python, "-c", "import torch")
    assert not report["healthy"] and not report["device"]["works"] and not report["findings"]


def test_a_library_that_is_older_than_the_kernel_module_gets_the_copy_to_use(env):
    right = env.driver("595.45.04")
    env.driver("580.65.06", "stale", status=803)
    env.has("/sys/module", {"nvidia/version": "595.45.04\n"})
    assert env.findings() == ["warning driver-mismatch "]
    (finding,) = env.doctor()["findings"]
    assert (
        finding["severity"] == "error" and str(right) in finding["text"] and finding["fixes"][0]["verified"]
    )


def test_the_rank_with_an_old_driver_is_named_from_the_logs(env, tmp_path):
    paths = [env.driver(version, version).parent for version in ("580.65.06", "550.54.15")]
    for rank in range(3):
        job = {"RANK": rank, "WORLD_SIZE": 3, "SLURM_JOB_ID": 1, "TORCHGUARD_LOG_DIR": tmp_path / "logs"}
        run(
            TOOL,
            "run",
            "--",
            env.python,
            "-c",
            "import torch; torch.ones(1, 0)",
            LD_LIBRARY_PATH=paths[rank // 2],
            check=True,
            **job,
        )
    (finding,) = env.tool("explain", tmp_path / "logs")["findings"]
    assert (finding["code"], finding["ranks"]) == ("driver-mismatch", [2])
    assert not env.tool("check", "--strict", tmp_path / "logs")["passed"]
    assert "rank 2" in env.tool("diff", tmp_path / "logs")["summary"]


def test_a_wheel_for_another_soc(env):
    section = 'asm(".pushsection .ascend.kernel.ascend910b1.ops,\\"a\\"\\n.byte 1\\n.popsection");'
    env.add(env.house.extension("marked", "1.0", "2.8", source=section))
    kernels = {"listed/ops/vendors/listed/op_impl/ai_core/tbe/kernel/ascend310p/add.o": ""}
    env.add(env.house.extension("listed", "1.0", "2.8", files=kernels))
    assert env.findings("--device", "Ascend910B3") == ["error no-device-code listed 1.0"]
    assert env.findings("--device", "ascend310p") == ["error no-device-code marked 1.0"]
