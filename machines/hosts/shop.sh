#!/bin/sh
# The shop behind refund.vsm: orders come from orders.txt, and refunds go to a ledger.
#
#   shop.sh find      {"id":"A1"}              prints the order, or null
#   shop.sh refund    {"id":"A1","sum":12.5}   prints a receipt
set -eu
LC_ALL=C

orders=$(dirname "$0")/orders.txt
data=${VSM_EXAMPLE_DATA:-data}
ledger=$data/refunds.tsv

# Status 65 is the shop's word that nothing happened.
reject() {
    printf '%s\n' "$1" >&2
    exit 65
}

# Sets `paid` and `card`. The id is only ever compared, so any text is safe in it. A quote in the
# id would cut it short, but leaves behind a backslash, which no order has.
look_up() {
    while read -r known paid card; do
        if [ "$known" = "$id" ] && [ "$known" != "#" ]; then
            return 0
        fi
    done <"$orders"
    return 1
}

IFS= read -r arguments
id=${arguments#*\"id\":\"}
id=${id%%\"*}

case $1 in
find)
    if look_up; then
        printf '{"id":"%s","paid":%s}\n' "$id" "$paid"
    else
        echo null
    fi
    ;;
refund)
    look_up || reject "There is no such order."
    [ "$card" = valid ] || reject "The customer's card is $card."
    sum=${arguments##*:}
    key=$VSM_IDEMPOTENCY_KEY
    receipt=R-$(printf %s "$key" | cksum | cut -d ' ' -f 1)
    # A key that is in the ledger has been paid: the same receipt is all that is owed.
    if ! grep -qsF -e "$key" "$ledger"; then
        mkdir -p "$data" || reject "The ledger cannot be written."
        printf '%s\t%s\t%.2f\t%s\t%s\n' \
            "$(date -u +%Y-%m-%dT%H:%M:%SZ)" "$id" "${sum%\}}" "$receipt" "$key" >>"$ledger"
    fi
    echo "$receipt"
    ;;
*)
    reject "Usage: shop.sh find|refund"
    ;;
esac
