#!/bin/sh
# on.sh NODE COMMAND...: what ssh would be on a real cluster. TGEN_NODES is start.sh's folder.
node=$TGEN_NODES/$1
shift
TMPDIR=$node/tmp exec nsenter --target "$(cat "$node/holder")" --net --uts --ipc --mount sh -c "$*"
