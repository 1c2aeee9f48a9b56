# One shared HDF5 file of particles, with the groups, names and types that h5bench reads.
#
#   srun tgen-mpi --job h5bench-particles --set particles=1Gi -o particles.h5
#
# A particle takes 32 bytes in each time step.
params:
  particles: 16Mi  # of all ranks together
  timesteps: 5
  box: 64          # the side of the cube that they lie in

dims: [particles]

tensors:
  Timestep_{0..timesteps-1}/{x,y,z,px,py,pz}:
    dist: {name: uniform, max: box}
  Timestep_{0..timesteps-1}/id_1:
    dtype: i32
    dist: {name: iota, period: 2Gi}  # starts again where an i32 ends
  Timestep_{0..timesteps-1}/id_2:
    dist: {name: iota, step: 2}
