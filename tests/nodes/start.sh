#!/bin/bash
# start.sh FOLDER CACHEFS: makes the nodes n1, n2 and n3, says "ready", and waits for the end of its
# input. It must be the first process of new PID, mount, network and host name namespaces. Those are
# the head node, and when the script ends, so does everything on every node.
set -eu
folder=$1 cachefs=$2

hostname head
ip link set lo up
ip link add switch type bridge
ip address add 10.77.0.254/24 dev switch
ip link set switch up
printf '%s\n' '127.0.0.1 localhost' '10.77.0.254 head' 10.77.0.{1' n1',2' n2',3' n3'} >"$folder/hosts"
mount --bind "$folder/hosts" /etc/hosts

for number in 1 2 3; do
    node=$folder/n$number
    mkdir -p "$node/tmp"
    mkfifo "$node/made"
    unshare --net --uts --ipc --mount sh -c "echo >'$node/made'; exec sleep infinity" &
    read -r <"$node/made"
    echo $! >"$node/holder"
    ip link add "port$number" master switch up type veth peer name eth0 netns $!
    nsenter --target $! --net --uts --ipc --mount sh -ec "
        hostname n$number
        ip link set lo up
        ip address add 10.77.0.$number/24 dev eth0
        ip link set eth0 up
        mount -t tmpfs tmpfs /dev/shm
        '$cachefs' '$folder/shared' '$folder/shared'"
done
echo ready
cat
