# shellcheck shell=bash
# Set-up shared by run, test and bench, which source this file. Each step is silent and quick when
# there is nothing to do, writes only to stderr, and leaves the working directory and stdin alone.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
venv=$root/.venv
build=$root/build/main

# Level Zero is packaged for x86-64 only.
level_zero=disabled
[[ $HOSTTYPE == x86_64 ]] && level_zero=enabled

say() { printf '%s\n' "$*" >&2; }

die() {
    say "$@"
    exit 1
}

# Shows a command's output only if it fails.
quietly() {
    local output
    output=$("$@" 2>&1 </dev/null) || {
        say "$output"
        return 1
    }
}

may_sudo() {
    command -v sudo >/dev/null && { sudo -n true 2>/dev/null || { [[ -t 0 ]] && sudo -v; }; }
}

# A release of LLVM whose SPIR-V translator this distribution has.
llvm_release() {
    [[ -r /etc/os-release && $(</etc/os-release) =~ bookworm|noble ]] && echo 15 || echo 19
}

# Installs those of the build's packages, and of the ones named, that are missing.
install_system_packages() {
    local wanted=(gcc libc6-dev meson ninja-build python3-dev python3-venv ocl-icd-opencl-dev
        pocl-opencl-icd libclblast-dev libhwloc-dev libtbb-dev libcriterion-dev "$@")
    [[ $level_zero == enabled ]] && wanted+=(libze-dev {clang,llvm-spirv}-"$(llvm_release)")
    # Either of two packages provides it, and on some releases they conflict.
    command -v pkg-config >/dev/null || wanted+=(pkgconf)

    if ! command -v dpkg-query >/dev/null; then
        [[ -d $build ]] || say "This is not Debian or Ubuntu. Assuming the equivalents of: ${wanted[*]}"
        return
    fi

    local installed package missing=() as_root=()
    installed=$(dpkg-query -W -f '${db:Status-Status} ${Package}\n' "${wanted[@]}" 2>/dev/null || true)
    for package in "${wanted[@]}"; do
        [[ $'\n'$installed$'\n' == *$'\n'"installed $package"$'\n'* ]] || missing+=("$package")
    done
    ((${#missing[@]})) || return 0

    local advice="    apt-get update && apt-get install --no-install-recommends ${missing[*]}"
    if [[ $(id -u) != 0 ]]; then
        may_sudo || die "Some system packages are missing. Run this as root, then try again:"$'\n'"$advice"
        as_root=(sudo)
    fi
    say "Installing ${missing[*]}"
    # One unreachable source fails the update, yet the others may well hold these packages.
    quietly "${as_root[@]}" apt-get update || true
    quietly "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get install -y --no-install-recommends "${missing[@]}" ||
        die "That failed. Run this as root, then try again:"$'\n'"$advice"
}

# Spark needs Java 17 or later.
install_java() {
    [[ $(java -version 2>&1) =~ version\ \"([0-9]+) ]] && ((BASH_REMATCH[1] >= 17)) && return
    if [[ $(llvm_release) == 15 ]]; then
        install_system_packages openjdk-17-jre-headless
    else
        install_system_packages openjdk-21-jre-headless
    fi
}

# Prints the newest released CPython, 3.11 or later, that can make an environment and build the
# binding. It looks on the PATH and among those that pyenv and uv manage.
newest_python() {
    local folders python
    IFS=: read -ra folders <<<"$PATH:/usr/bin"
    folders+=("${PYENV_ROOT:-$HOME/.pyenv}"/versions/*/bin
        "${UV_PYTHON_INSTALL_DIR:-$HOME/.local/share/uv/python}"/*/bin)
    for python in ${PYTHON:+"$PYTHON"} $([[ ${PYTHON-} ]] || find -L "${folders[@]}" -maxdepth 1 \
        -regextype posix-extended -regex '.*/python3(\.(1[1-9]|[2-9][0-9]))?' 2>/dev/null); do
        "$python" - 2>/dev/null <<'PYTHON' || true
import ensurepip, os, sys, sysconfig
assert sys.version_info >= (3, 11) and sys.version_info.releaselevel == "final"
assert sys.implementation.name == "cpython" and not sysconfig.get_config_var("Py_GIL_DISABLED")
assert os.path.exists(sysconfig.get_path("include") + "/Python.h")
print("%d.%d.%d" % sys.version_info[:3], sys._base_executable)
PYTHON
    done | sort --stable --reverse --version-sort --key=1,1 | sed -n '1s/^[^ ]* //p'
}

create_venv() {
    [[ -x $venv/bin/python && -x $venv/bin/pip ]] && return
    local python
    python=$(newest_python)
    [[ $python ]] ||
        die "Python 3.11 or newer is needed, with its venv module and headers. Set PYTHON to name one."
    say "Creating $venv"
    quietly "$python" -m venv "$venv"
}

# Installs what pyproject.toml requires to build and run, and for each extra that is named.
install_python_packages() {
    create_venv
    local group stamp
    for group in base "$@"; do
        stamp=$venv/requirements-$group.txt
        [[ $stamp -nt $root/pyproject.toml ]] && continue
        "$venv/bin/python" - "$root/pyproject.toml" "$group" >"$stamp.new" <<'PYTHON'
import sys, tomllib
with open(sys.argv[1], "rb") as file:
    config = tomllib.load(file)
project = config["project"]
# Pillow decodes the tour's photo.
base = [*config["build-system"]["requires"], *project["dependencies"], "pillow"]
groups = {"base": base, **project["optional-dependencies"]}
print(*groups[sys.argv[2]], sep="\n")
PYTHON
        if ! cmp -s "$stamp.new" "$stamp"; then
            say "Installing Python packages ($group)"
            quietly "$venv/bin/python" -m pip install --disable-pip-version-check -r "$stamp.new"
            # A package that does not yet allow the newest scikit-learn may have downgraded it.
            quietly "$venv/bin/python" -m pip install --disable-pip-version-check -U scikit-learn
        fi
        mv "$stamp.new" "$stamp"
    done
}

# A build folder belongs to one release of Meson and Ninja, whichever environment is active.
# The system's Meson builds the C library alone. The binding needs 1.3, newer than Debian 12's.
system_meson() { PATH=/usr/bin:$PATH meson "$@"; }
venv_meson() { PATH=/usr/bin:$PATH "$venv/bin/meson" "$@"; }
system_ninja() { PATH=/usr/bin:$PATH ninja "$@"; }

# configure MESON FOLDER [OPTION...]: prepares a build folder once, with every feature required.
configure() {
    [[ -f $2/build.ninja ]] && return
    say "Building in $2"
    quietly "$1" setup "$2" "$root" --auto-features=enabled -Dlevel_zero="$level_zero" \
        -Dtests=enabled "${@:3}"
}

# Builds the library and the binding, and copies sklearnpatch into the virtual environment.
build_and_install() {
    # A folder that an earlier environment's Meson configured may be unreadable to this one.
    [[ $venv/bin/meson -nt $build/meson-private/coredata.dat ]] && rm -rf "$build"
    configure venv_meson "$build" -Dpython=enabled -Dpython.install_env=venv
    quietly system_ninja -C "$build"
    quietly venv_meson install -C "$build" --no-rebuild --only-changed --tags python-runtime
}

# set_up [EXTRA...]: installs the Python packages, and builds. Concurrent callers wait on a lock.
set_up() {
    mkdir -p "$root/build"
    {
        flock 9
        install_python_packages "$@"
        build_and_install
    } 9>"$root/build/setup.lock"
}
