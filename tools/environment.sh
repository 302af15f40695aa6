# Sourced by the other scripts. Installs the developer tools into .tools/ if they are not there or
# are out of date, and puts them on PATH. It needs only Python 3.11 or later.
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
tools=$root/.tools
# This Python is the oldest supported, and is built with optimisations that pyenv's lacks.
programs=(python=3.11 uv "bazel=$(cat "$root/.bazelversion")" buildifier=8.5.1 actionlint=1.7.12 ccache)
wanted=$({ echo "$root ${programs[*]}"; cat "$root"/tools/{requirements.txt,bazel_offline.py}; } | cksum)

fetch_programs() { "$tools/fetcher/bin/python" "$root/tools/fetch_programs.py" "$tools/$1" "${@:2}"; }

# Where tests run a sample of their cases, each commit gets another.
export JAXEXT_SAMPLE_SEED=${JAXEXT_SAMPLE_SEED:-$(git -C "$root" rev-parse --short=7 HEAD 2> /dev/null || echo 0)}
export JAVA_HOME=$tools/programs/lib/jvm JAXEXT_PYTHON=$tools/venv/bin/python
if [[ $(cat "$tools/installed" 2> /dev/null) != "$wanted" || ! -f $root/offline.bazelrc ]]; then
  echo "Installing developer tools into $tools" >&2
  python3 -m venv --clear "$tools/fetcher"
  "$tools/fetcher/bin/pip" install --quiet --disable-pip-version-check py-rattler==0.30.0
  fetch_programs programs "${programs[@]}"
  "$tools/programs/bin/uv" venv --quiet --clear --python "$tools/programs/bin/python" "$tools/venv"
  "$tools/programs/bin/uv" pip install --quiet --python "$JAXEXT_PYTHON" -r "$root/tools/requirements.txt"
  # Bazel's sandbox cannot write bytecode, and JAX takes seconds to import without it.
  "$JAXEXT_PYTHON" -m compileall -qq -j0 -x '/(tests|mypyc?|mosaic\w*)/' "$tools/venv/lib"
  rm -f "$root/offline.bazelrc"
  install_base=$(cd "$root" && "$tools/programs/bin/bazel" info --noenable_bzlmod install_base)
  "$JAXEXT_PYTHON" "$root/tools/bazel_offline.py" "$tools/rules" "$install_base" > "$root/offline.bazelrc"
  echo "$wanted" > "$tools/installed"
fi
# Only these are exposed: conda's other programs would hide the system's.
mkdir -p "$tools/bin"
for program in buildifier actionlint ccache uv; do ln -sf "$tools/programs/bin/$program" "$tools/bin"; done
case $PATH in "$tools"/*) ;; *) export PATH=$tools/venv/bin:$tools/bin:$PATH ;; esac
