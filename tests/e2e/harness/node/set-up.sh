# Process 1 of the private namespaces: makes them fit for a node, and runs its arguments there.
set -eu

# Root in here is root to the kernel's files, and a kubelet sets kernel.panic and the like.
# Only the settings under net/ belong to the namespace.
mount --bind /proc/sys/net /proc/sys/net
mount --rbind /proc/sys /proc/sys
mount -o remount,bind,ro /proc/sys

# runc would make a cgroup for each container, which outlives a run that is killed.
for hierarchy in $(findmnt --list --noheadings --types cgroup,cgroup2 --output TARGET); do
    mount -o remount,bind,ro "$hierarchy"
done

# Some paths of the kubelet and containerd are fixed. In memory, they all go with the namespace.
for folder in /run /var/lib /var/log "$TMPDIR"; do
    mount -t tmpfs -o mode=755 tmpfs "$folder"
done
mount --make-rshared /

# There is no default route and no link to the outside, so no packet can leave.
ip link set lo up
ip address add "$NODE_ADDRESS/32" dev lo
ip route add 10.96.0.0/16 dev lo src "$NODE_ADDRESS"

# No exec: the shell stays to reap the containers' orphans.
"$@"
