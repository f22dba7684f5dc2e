# Sourced by ./dev: installs the system packages, and the Python environment $venv for Python $python_version.

CONDA_PACKAGES="cxx-compiler pkg-config llvmdev libboost-headers fmt doctest"
# The Pythons that ./dev can set up, each with conda-forge's CPU build of the torch in requirements-dev.txt, if any.
declare -A CONDA_TORCH=([3.11]=pytorch-cpu=2.13.0 [3.12]=pytorch-cpu=2.13.0 [3.13]=pytorch-cpu=2.14.1 [3.14]=)

install_system_packages() {
  local missing=() package as_root=()
  have dpkg-query || return 0 # Elsewhere, Meson names whatever is missing.
  for package; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  if ((EUID != 0)); then
    if [[ -n ${CONDA_PREFIX:-} ]] || ! have sudo; then
      say "Not installing ${missing[*]}. Without root: conda install -c conda-forge $CONDA_PACKAGES"
      return 0
    fi
    as_root=(sudo)
  fi
  say "Installing with apt: ${missing[*]}"
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
}

# Prints the first candidate that is this version of Python, with the GIL.
find_python() {
  local candidate query='import sys; print("%d.%d" % sys.version_info[:2] + "t" * ("t" in sys.abiflags))'
  for candidate; do
    [[ $("$candidate" -c "$query" 2>/dev/null) == "$python_version" ]] && command -v "$candidate" && return
  done
}

create_with_conda() {
  local tool arguments=(create -q -y -p "$venv" --override-channels -c conda-forge "python=$python_version" pip)
  arguments+=(${CONDA_TORCH[$python_version]})
  for tool in micromamba mamba conda; do
    have "$tool" || continue
    say "Creating ${venv##*/} with $tool, from conda-forge"
    "$tool" "${arguments[@]}"
    return
  done
  fail "Python $python_version was not found, and neither was micromamba, mamba or conda. Do one of these:
    sudo apt-get install python$python_version-venv python$python_version-dev
    set PYTHON to its path
    install micromamba, and run: micromamba ${arguments[*]}"
}

create_environment() {
  local python
  if [[ -n ${PYTHON:-} ]]; then
    python=$(find_python "$PYTHON") || fail "PYTHON=$PYTHON is not Python $python_version. Choose with --python."
  elif ! python=$(find_python "python$python_version" python3); then
    create_with_conda
    return
  fi
  [[ $python != /usr/bin/* ]] || install_system_packages "python$python_version"-{venv,dev}
  say "Creating ${venv##*/}"
  "$python" -m venv "$venv"
}

install_python_packages() {
  local wanted modules=(torch._inductor.compile_fx torch._inductor.codegen.cpp transformers.modeling_utils)
  wanted=$(digest requirements-dev.txt requirements-torchrec.txt)
  [[ -x $venv/bin/pip ]] || create_environment
  export PATH=$venv/bin:$PATH
  [[ $(cat "$venv/.requirements" 2>/dev/null) != "$wanted" ]] || return 0
  say "Installing into ${venv##*/}: torch, transformers, torchrec and the tools in requirements-dev.txt"
  pip install -qq --no-compile -r requirements-dev.txt
  if pip install -qq --no-compile --no-deps -r requirements-torchrec.txt; then
    modules+=(torchrec)
  else
    say "torchrec cannot be installed here, so its tests will be skipped"
  fi
  # Importing writes the bytecode of what is used, in a fraction of the time that compiling every file would take.
  python -c "$(printf 'import %s\n' "${modules[@]}")"
  echo "$wanted" >"$venv/.requirements"
}
