# UAVDT: 50 drone videos of traffic, as frames. Du et al. (ECCV 2018). For research use.
path: UAVDT
format: uavdt
train: UAV-benchmark-M
val: UAV-benchmark-M # The published test sequences; there is no separate validation set.
test: UAV-benchmark-M
test_sequences: [M0203, M0205, M0208, M0209, M0403, M0601, M0602, M0606, M0701, M0801,
                 M0802, M1001, M1004, M1007, M1009, M1101, M1301, M1302, M1303, M1401]
frame_step: {train: 10, val: 1, test: 1} # Keep every nth frame. Published scores are on every frame.

homepage: https://sites.google.com/view/grli-uavdt
layout: UAV-benchmark-M/<sequence>/img000001.jpg and UAV-benchmark-MOTD_v1.0/GT/<sequence>_gt_{whole,ignore}.txt

names: [car, truck, bus] # In the order of the labels' category numbers.

parents:
  vehicle: [car, truck, bus]
