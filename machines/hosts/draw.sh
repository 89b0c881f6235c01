#!/bin/sh
# Deals a card for blackjack.vsm: one of thirteen ranks, of which four are worth 10.
set -eu

rank=$(($(od -An -N2 -tu2 /dev/urandom) % 13 + 1))
echo $((rank > 10 ? 10 : rank))
