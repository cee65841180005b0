! Each rank prints the sum of rank + 1 over the world.
program total
  use mpi
  implicit none
  integer :: rank, ranks, summed, error

  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks, error)
  call MPI_Allreduce(rank + 1, summed, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, error)
  print '(3(a, i0))', 'rank ', rank, ' of ', ranks, ', sum ', summed
  call MPI_Finalize(error)
end program
