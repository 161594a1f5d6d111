#!/bin/sh
# Compress the file $1 with the LZMA2 options in settings.txt, and print the size in bytes.
# xz rejects lc + lp > 4, which skerry records as a failed evaluation.
set -e
xz --stdout --lzma2="$(cat settings.txt)" "$1" > compressed.xz
wc -c < compressed.xz
