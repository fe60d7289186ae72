# accelerate launch --config_file examples/multi_gpu.yaml [--num_processes N] examples/train_classifier.py ...
compute_environment: LOCAL_MACHINE
distributed_type: MULTI_GPU  # DDP
gpu_ids: all
machine_rank: 0
mixed_precision: bf16
num_machines: 1
num_processes: 2
use_cpu: false
