! Learns a surrogate of a projectile's range, and asks it about a usual shot and an unusual one.
!   gfortran include/posta/c/posta.f90 from_fortran.f90 -lposta && ./a.out
program from_fortran
  use posta
  implicit none

  integer(c_int64_t), parameter :: runs = 400, columns = 2, outputs = 1, asked = 2
  real(c_double) :: shots(columns, runs), ranges(runs), new_shots(columns, asked), mean(asked), sigma(asked)
  type(c_ptr) :: model
  integer :: i

  ! Speeds from 10 to 30 m/s, and angles from 0.2 to 1.2.
  do i = 1, int(runs)
    shots(:, i) = [10 + 20 * modulo(i * 0.7548777d0, 1d0), 0.2d0 + modulo(i * 0.5698403d0, 1d0)]
    ranges(i) = range_of(shots(:, i))
  end do
  call check(posta_fit(shots, runs, columns, ranges, outputs, "hidden=32,32 epochs=200" // c_null_char, &
                       c_null_funptr, c_null_ptr, model))

  new_shots = reshape([20d0, 0.7d0, 45d0, 0.7d0], shape(new_shots))
  call check(posta_predict(model, new_shots, asked, columns, mean, sigma, outputs))
  do i = 1, int(asked)
    print "(f5.1, ' m/s: ', f8.3, ' +- ', f8.3, ' m; in truth ', f8.3)", new_shots(1, i), mean(i), sigma(i), &
      range_of(new_shots(:, i))
  end do
  call posta_free(model)

contains

  real(c_double) function range_of(shot)
    real(c_double), intent(in) :: shot(2)
    range_of = shot(1)**2 * sin(2 * shot(2)) / 9.81d0
  end function

  subroutine check(status)
    integer(c_int), intent(in) :: status
    if (status /= posta_ok) error stop posta_last_error()
  end subroutine
end program
