#!/bin/sh
# Runs in a guest. After each mishap it runs the digits, whose results go to a folder of that name.
set -eu
digits=$1 requirements=$2
counters=/sys/class/ipu/ipu0

infer() {
  mkdir "$1"
  ipusim run digits.ipux --input "images=$digits/images.npy" --device /dev/ipu0 --outputs "$1" --json >"$1/result.json"
}
# Starts a job that streams for ever, and returns once its data is moving.
start_job() {
  ipusim run digits.ipux --input "images=$digits/images.npy" --device /dev/ipu0 --iterations 100000000 2>"$1.err" &
  job=$!
  first=$(cat $counters/interrupts)
  until [ "$(cat $counters/interrupts)" -gt $((first + 12)) ]; do kill -0 $job && sleep 0.1; done
}
end_job() {
  status=0
  wait $job || status=$?
  echo $status >"$1.status"
}
remove_device() { echo 1 >$counters/device/remove; }

if [ -e vanished.status ]; then
  infer vanished
  exit
elif [ "$IPUSIM_BOOT" = 2 ]; then
  infer rebooted
  # The host sees this file, and makes the device fall off the bus.
  start_job vanished
  touch vanish
  end_job vanished
  remove_device
  exit
fi

infer loaded
ipusim conformance --device /dev/ipu0 --filter "$requirements" --json >conformance.json

start_job killed
ipusim reset --device /dev/ipu0 2>second_owner.err || true
kill -9 $job
end_job killed
grep -r '' $counters/in_use $counters/dma_bytes >counters.txt
infer killed

rmmod ipu
insmod /run/bin/ipu.ko
infer reloaded

start_job unplugged
remove_device
end_job unplugged
echo 1 >/sys/bus/pci/rescan
infer unplugged

start_job rebooted
sync
reboot -f
