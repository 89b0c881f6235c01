#!/bin/sh
# Stands in for the account service behind link_account.vsm. It keeps handles and links, and no password.
set -eu

data=${VSM_EXAMPLE_DATA:-data}
IFS= read -r arguments
# Status 65 tells vsm that nothing happened.
mkdir -p "$data" && touch "$data/accounts.tsv" || exit 65

# The first argument. It is a handle or a UUID, so their types keep quotes out of it.
first=${arguments#*\":\"}
first=${first%%\"*}

is_taken() {
    cut -f 2 "$data/accounts.tsv" | grep -qxF "$first"
}

new_uuid() {
    od -An -N16 -tx1 /dev/urandom | tr -d ' \n' | sed -E 's/(.{8})(.{4}).(.{3}).(.{3})/\1-\2-4\3-8\4-/'
}

case $1 in
taken)
    if is_taken; then echo true; else echo false; fi
    ;;
strong)
    # {"password":""} and at least twelve characters.
    if [ "${#arguments}" -ge 27 ]; then echo true; else echo false; fi
    ;;
create)
    if is_taken; then
        echo "$first has just been taken" >&2
        exit 65
    fi
    id=$(new_uuid)
    printf '%s\t%s\n' "$id" "$first" >>"$data/accounts.tsv"
    printf '{"id":"%s","ticket":"%s"}\n' "$id" "$(new_uuid)"
    ;;
link)
    printf '%s\n' "$first" >>"$data/links.tsv"
    ;;
esac
