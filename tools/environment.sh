# Sourced by ./dev: installs the system packages, and the Python environment $venv for Python $python_version.

CONDA_PACKAGES="cxx-compiler pkg-config llvmdev libboost-headers fmt doctest"
# The Pythons that ./dev can set up, each with conda-forge's CPU build of the torch in requirements-dev.txt, if any.
declare -A CONDA_TORCH=([3.11]=pytorch-cpu=2.13.0 [3.12]=pytorch-cpu=2.13.0 [3.13]= [3.14]=)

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

# conda_create FOLDER PACKAGES...: an environment with this Python. Gives false if there is nothing to make it with.
conda_create() {
  local folder=$1 tool
  shift
  for tool in micromamba mamba conda; do
    have "$tool" || continue
    say "Creating ${folder##*/} with $tool, from conda-forge"
    "$tool" create -q -y -p "$folder" --override-channels -c conda-forge "python=$python_version" pip "$@" ||
      fail "$tool could not create ${folder##*/}"
    return
  done
  return 1
}

create_with_conda() {
  conda_create "$venv" ${CONDA_TORCH[$python_version]} && return
  fail "Python $python_version was not found, and neither was micromamba, mamba or conda. Do one of these:
    sudo apt-get install python$python_version-venv python$python_version-dev
    set PYTHON to its path
    install micromamba"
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
  if pip install -qq --no-compile --no-deps -r requirements-torchrec.txt && pip show -qq torchrec; then
    modules+=(torchrec)
  else
    say "torchrec cannot be installed here, so its tests will be skipped"
  fi
  # Importing writes the bytecode of what is used, in a fraction of the time that compiling every file would take.
  python -c "$(printf 'import %s\n' "${modules[@]}")"
  echo "$wanted" >"$venv/.requirements"
}

# For the recipes in the docs. They stay off the path of other tests, since transformers imports whatever it finds.
install_recipe_libraries() {
  local folder=$venv/recipes wanted
  wanted=$(digest requirements-recipes.txt)
  [[ $(cat "$folder/.requirements" 2>/dev/null) != "$wanted" ]] || return 0
  say "Installing Lightning, diffusers and Accelerate into ${venv##*/}/recipes"
  rm -rf "$folder"
  pip install -qq --no-compile --no-deps --target "$folder" -r requirements-recipes.txt
  echo "$wanted" >"$folder/.requirements"
}

# Puts another release of torch ahead of the environment's own, so that the same build of vartrack runs on it.
use_torch() {
  local folder=$venv-torch-$1
  if [[ ! -d $folder ]]; then
    say "Installing torch $1 into ${folder##*/}"
    rm -rf "$folder.partial"
    pip install -qq --no-compile --no-warn-conflicts --target "$folder.partial" "torch==$1.*"
    # The environment's fbgemm loads into its own torch only, so torchrec's tests are skipped.
    echo 'raise ModuleNotFoundError("torchrec was built for another torch", name="torchrec")' >"$folder.partial/torchrec.py"
    mv "$folder.partial" "$folder"
  fi
  export PYTHONPATH=$folder${PYTHONPATH:+:$PYTHONPATH}
}
