"""Builds and installs the C library in a folder of its own."""

import os
import platform
import shlex
import shutil
import subprocess

from paths import ROOT


def run(*command, check=True, cwd=None, **environment):
    result = subprocess.run(
        command, env=os.environ | environment, cwd=cwd, capture_output=True, text=True, check=False
    )
    assert not check or result.returncode == 0, result.stdout + result.stderr
    return result


def exported_symbols(library):
    listing = run("nm", "--dynamic", "--defined-only", library).stdout
    return sorted(line.split()[-1] for line in listing.splitlines())


class Installation:
    def __init__(self, folder, features):
        self.prefix, build = folder / "prefix", folder / "build"
        self.libraries = self.prefix / "lib"
        # The distribution's Meson, which is the oldest that has to work.
        meson = shutil.which("meson", path=f"/usr/bin:{os.environ['PATH']}")
        options = [f"--prefix={self.prefix}", "--libdir=lib", f"--auto-features={features}"]
        if platform.machine() != "x86_64":  # As in scripts/setup.sh.
            options.append("-Dlevel_zero=disabled")
        run(meson, "setup", build, ROOT, "--buildtype=plain", *options)
        run(meson, "install", "-C", build)
        shutil.rmtree(build)
        self.example = self.compile("cluster")

    def compile(self, example):
        source, program = ROOT / "examples" / f"{example}.c", self.prefix.parent / example
        strict = ["-std=c11", "-Werror", "-Wall", "-Wextra", "-Wpedantic"]
        run(
            "cc",
            *strict,
            source,
            "-o",
            program,
            *shlex.split(self.pkg_config("--cflags", "--libs")),
        )
        return program

    def pkg_config(self, *options):
        folder = str(self.libraries / "pkgconfig")
        return run("pkg-config", *options, "accel", PKG_CONFIG_PATH=folder).stdout

    def run_example(self, target, check=True):
        return run(self.example, target, check=check, LD_LIBRARY_PATH=str(self.libraries))

    def info(self):
        return run(self.prefix / "bin" / "accel-info", LD_LIBRARY_PATH=str(self.libraries)).stdout
