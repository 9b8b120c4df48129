# shellcheck shell=bash
# ./x release [PROFILE]

binary=$(build "${1:-guided}")
name=goalpost-$("$binary" --version | cut -d ' ' -f 2)-$(rustc --print host-tuple)

make_scratch
mkdir -p "${scratch:?}/$name/completions" target/dist
cp "$binary" "$scratch/$name"
git ls-files LICENSE README.md CHANGELOG.md docs deploy helm | tar -cf - -T - | tar -xf - -C "$scratch/$name"
"$binary" completions bash >"$scratch/$name/completions/goalpost.bash"
"$binary" completions zsh >"$scratch/$name/completions/_goalpost"
"$binary" completions fish >"$scratch/$name/completions/goalpost.fish"
tar -C "$scratch" -czf "target/dist/$name.tar.gz" "$name"
(cd target/dist && shasum -a 256 "$name.tar.gz" >"$name.tar.gz.sha256")
echo "target/dist/$name.tar.gz"
