#!/bin/sh
# Commits the headers of ten CUTLASS releases, in order, to a new repository: a small real history
# for the fp8-scale-wave case. Nine are NVIDIA's wheels; 4.3.5 is conda-forge's package.
# Usage: cutlass_releases.sh FOLDER. Needs pip, unzip and micromamba.
set -eu
repository=$1
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
git init --quiet --initial-branch=main "$repository"

commit() {
  rm -rf "$repository/include"
  cp -R "$2" "$repository/include"
  git -C "$repository" add --all
  GIT_AUTHOR_DATE="2026-01-01T00:00Z" GIT_COMMITTER_DATE="2026-01-01T00:00Z" git -C "$repository" \
    -c user.name=bisect-kernel -c user.email= commit --quiet --message "CUTLASS $1"
  git -C "$repository" tag "v$1"
}

for version in 3.3.0 3.4.0 3.4.1 3.5.0 3.5.1 3.6.0 3.7.0 3.8.0 4.2.0; do
  python3 -m pip download --quiet --no-deps --dest "$work/$version" "nvidia-cutlass==$version.0"
  unzip -q "$work/$version"/*.whl 'cutlass_library/source/include/*' -d "$work/$version"
  commit "$version" "$work/$version/cutlass_library/source/include"
done
micromamba create --quiet --yes --no-deps --prefix "$work/conda" --channel conda-forge cutlass=4.3.5
commit 4.3.5 "$work/conda/include"
git -C "$repository" gc --quiet
