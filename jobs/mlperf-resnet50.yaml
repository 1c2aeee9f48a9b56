# MLPerf Storage's resnet50 dataset: 136 GiB, as in editions up to 2.0.
#
#   srun tgen-mpi --job mlperf-resnet50 --set files=64 -o resnet50
#
# This is a DLIO workload, so --set takes any of its keys too, such as dataset.num_files_eval.
dataset:
  format: tfrecord
  num_files_train: 1024
  num_samples_per_file: 1251
  record_length_bytes: 114660.07
