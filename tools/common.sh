# What the scripts in this folder share. They source it.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
build=$root/build
jobs=$(getconf _NPROCESSORS_ONLN)

has() { command -v "$1" >/dev/null; }

# The toolkit's installer does not put nvcc on the path.
has_nvcc() {
  has nvcc || [[ ! -x /usr/local/cuda/bin/nvcc ]] || PATH+=:/usr/local/cuda/bin
  has nvcc
}

# Installs those of the Debian packages that are missing. Elsewhere the tools are the user's to install.
install() {
  has apt-get || return 0
  local package missing=() as_root=()
  for package in "$@"; do
    [[ $(dpkg-query -W -f='${Status}' "$package" 2>/dev/null) == *"ok installed" ]] || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  echo "Installing ${missing[*]}" >&2
  ((EUID == 0)) || as_root=(sudo)
  "${as_root[@]}" apt-get update -qq >&2
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
}

# Installs the toolchain, Eigen and any further packages named.
install_toolchain() {
  local packages=(libeigen3-dev libstb-dev libtiff-dev zlib1g-dev "$@")
  has "${CXX:-c++}" || packages+=(g++)
  has cmake || packages+=(cmake)
  has ninja || has make || packages+=(ninja-build)
  install "${packages[@]}"
  has cmake || { echo "posta needs CMake 3.23 or later and a C++20 compiler; please install them." >&2; exit 1; }
}

# Prints a Python that has Matplotlib: the usual one, or else Debian's.
plotting_python() {
  local check='import sys, matplotlib; print(sys.executable)'
  python3 -c "$check" 2>/dev/null && return
  install python3-matplotlib
  /usr/bin/python3 -c "$check" 2>/dev/null || { echo "This needs Python 3.10 or later, with Matplotlib." >&2; exit 1; }
}

# Prints a Python that has the packages which the tests of ONNX and of the Python package need.
testing_python() {
  local venv=$build/test-venv wanted=$root/tests/python/requirements.txt
  if ! cmp -s "$wanted" "$venv/requirements.txt"; then
    python3 -c 'import ensurepip' 2>/dev/null || install python3-venv
    python3 -m venv "$venv" && "$venv/bin/pip" install --quiet --disable-pip-version-check --no-compile -r "$wanted" >&2 &&
      cp "$wanted" "$venv" || exit 1
  fi
  echo "$venv/bin/python"
}

configure() {
  local generator=()
  [[ -f $build/CMakeCache.txt ]] || ! has ninja || generator=(-G Ninja)
  cmake -S "$root" -B "$build" "${generator[@]}" -DCMAKE_EXPORT_COMPILE_COMMANDS=ON "$@" >/dev/null
}

# The GPU back end's tests need CUDA's toolkit, though no GPU. CI must not pass without them.
configure_with_tests() {
  install_toolchain doctest-dev
  has mpicxx && has mpirun || install libopenmpi-dev openmpi-bin
  has gfortran || install gfortran
  local python packages cuda=(-DPOSTA_CUDA_TESTS=OFF) mpi=ON
  has mpicxx || [[ ${CI:-} ]] || { mpi=OFF; echo "There is no MPI, so its tests are left out." >&2; }
  python=$(plotting_python)
  packages=$(testing_python)
  if has_nvcc; then
    install libblas-dev
    cuda=(-DPOSTA_CUDA_TESTS=ON "-DCMAKE_CUDA_ARCHITECTURES=${CUDAARCHS:-80}")
  elif [[ ${CI:-} ]]; then
    echo "CI needs nvcc, cuBLAS and cuDNN, to test the GPU back end; docs/gpu.md says where to get them." >&2
    exit 1
  else
    echo "There is no nvcc, so the GPU back end is left out." >&2
  fi
  configure -DPOSTA_BUILD_TESTS=ON -DPOSTA_MPI=$mpi "-DPOSTA_WERROR=${CI:-OFF}" "-DPython3_EXECUTABLE=$python" \
    "-DPOSTA_TEST_PYTHON=$packages" "${cuda[@]}"
}

# Prints the prefix of an Eigen 5: conda-forge's, or else one installed from its repository.
eigen_5() {
  local prefix=$root/build-eigen-5
  if [[ -d $prefix/include/eigen3 ]]; then
    :
  elif has micromamba; then
    micromamba create --quiet --yes --prefix "$prefix" --channel conda-forge --no-deps eigen=5 >&2
  else
    git clone --quiet --depth 1 --branch 5.0.1 https://gitlab.com/libeigen/eigen.git "$prefix/source" &&
      cmake -S "$prefix/source" -B "$prefix/build" "-DCMAKE_INSTALL_PREFIX=$prefix" -DBUILD_TESTING=OFF \
        -DEIGEN_BUILD_{BLAS,LAPACK,DOC,DEMOS}=OFF >&2 && cmake --install "$prefix/build" >&2
  fi && echo "$prefix"
}

# timed NAME COMMAND...: runs the command, and says how long it took.
timed() {
  local start=$SECONDS
  "${@:2}"
  echo "-- $1: $((SECONDS - start)) s"
}
