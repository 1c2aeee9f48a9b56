# MLPerf Storage's flux dataset: 2.4 TiB.
#
#   srun tgen-mpi --job mlperf-flux --set files=16 -o flux
#
# This is a DLIO workload, so --set takes any of its keys too, such as dataset.num_files_eval.
dataset:
  format: parquet
  num_files_train: 4296
  num_samples_per_file: 288
  record_length_bytes: 2164832
  parquet:
    columns:
      - {name: t5_encodings, dtype: float32, size: 524328}
      - {name: clip_encodings, dtype: float32, size: 409}
      - {name: mean, dtype: float32, size: 8232}
      - {name: logvar, dtype: float32, size: 8232}
      - {name: timestamp, dtype: float32, size: 7}
