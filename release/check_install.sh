#!/usr/bin/env bash
# Builds examples/embedding outside the checkout, in each way, against the installation in $1.
set -euo pipefail
# shellcheck source=.ci/environment.sh
source "$(dirname "$0")/../.ci/environment.sh"
prefix=$1
work=$(mktemp --directory)
trap 'chmod -R u+w "$work"; rm -rf "$work"' EXIT
cp -r "$ROOT/examples/embedding" "$work/example"
cd "$work/example"

refuse() {
  [[ -z $2 ]] || { echo "$1:"$'\n'"$2" >&2 && exit 1; }
}
check_sum() {
  [[ $("$1") == '10 100' ]] || refuse "Wrong output" "$1"
}

refuse "Stray headers" "$(find "$prefix/include" -mindepth 1 -maxdepth 1 ! -name thunkrt)"
refuse "Macros or LLVM in headers" "$(grep -rE '#define|(llvm|mlir)(::|/)' "$prefix/include")"
symbols=$(nm --dynamic --demangle "$prefix/lib/libthunkrt.so")
refuse "Foreign exports" "$(grep -E '^[0-9a-f]' <<<"$symbols" | grep -Ev '^\S+ . ([a-zA-Z ]+ for )?thunkrt::')"
refuse "Symbols that could clash" \
  "$(grep -v ' thunkrt_' <<<"$symbols" | grep -E 'llvm::|mlir::|protobuf::|gloo::')"
"$prefix/bin/thunkrt" run "$ROOT/examples/softmax_mean.hlo" --backend host --processes 2 >/dev/null

# Each header alone, unless the same ones have passed before.
headers=$(cd "$prefix" && find include -type f | sort | xargs sha256sum | sha256sum)
passed=$CACHE/headers/${headers%% *}
if [[ ! -e $passed ]]; then
  for compiler in g++ clang++-22; do
    find "$prefix/include" -name '*.h' -printf '%P\0' |
      xargs -0 -P 2 -I HEADER "$compiler" -std=c++20 -Wall -Wextra -Werror -fsyntax-only \
        -I "$prefix/include" -include HEADER -x c++ /dev/null
  done
  mkdir -p "$CACHE/headers"
  touch "$passed"
fi

echo "With pkg-config and clang"
read -ra flags < <(PKG_CONFIG_PATH=$prefix/lib/pkgconfig pkg-config --cflags --libs thunkrt)
clang++-22 -std=c++20 main.cc "${flags[@]}" -o "$work/sum"
check_sum "$work/sum"

echo "With CMake and g++"
CXX=g++ cmake -S . -B "$work/cmake" -DCMAKE_PREFIX_PATH="$prefix" >/dev/null
cmake --build "$work/cmake" --parallel 2 >/dev/null
check_sum "$work/cmake/sum"
"$work/cmake/sum_test" --gtest_brief=1

echo "With Bazel"
bazel --batch --output_base="$work/bazel" test --noshow_progress --test_output=errors \
  --override_repository=thunkrt="$prefix/share/thunkrt/bazel" //...
check_sum bazel-bin/sum
