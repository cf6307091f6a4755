! posta.h for Fortran. Compile this file with your program, and link with -lposta.
!
! Handles are type(c_ptr), and text ends with c_null_char. C's axes are reversed here: inputs(columns, rows).
module posta
  use, intrinsic :: iso_c_binding
  implicit none

  enum, bind(c)
    enumerator :: posta_ok, posta_error, posta_shape_error, posta_file_error, posta_data_error, &
                  posta_divergence_error, posta_memory_error, posta_stopped
  end enum

  interface
    subroutine posta_free(handle) bind(c)
      import
      type(c_ptr), value :: handle
    end subroutine

    integer(c_int) function posta_set_num_threads(count) bind(c)
      import
      integer(c_int64_t), value :: count
    end function

    integer(c_int) function posta_load(path, model) bind(c)
      import
      character(kind=c_char), intent(in) :: path(*)
      type(c_ptr), intent(out) :: model
    end function

    integer(c_int) function posta_save(model, path) bind(c)
      import
      type(c_ptr), value :: model
      character(kind=c_char), intent(in) :: path(*)
    end function

    integer(c_int) function posta_sizes(model, columns, outputs) bind(c)
      import
      type(c_ptr), value :: model
      integer(c_int64_t), intent(out) :: columns, outputs
    end function

    integer(c_int) function posta_read_table(path, table) bind(c)
      import
      character(kind=c_char), intent(in) :: path(*)
      type(c_ptr), intent(out) :: table
    end function

    integer(c_int) function posta_new_table(table) bind(c)
      import
      type(c_ptr), intent(out) :: table
    end function

    integer(c_int) function posta_add_numbers(table, name, cells, rows) bind(c)
      import
      type(c_ptr), value :: table
      character(kind=c_char), intent(in) :: name(*)
      real(c_double), intent(in) :: cells(*)
      integer(c_int64_t), value :: rows
    end function

    integer(c_int) function posta_add_text(table, name, cells, rows) bind(c)
      import
      type(c_ptr), value :: table
      character(kind=c_char), intent(in) :: name(*)
      type(c_ptr), intent(in) :: cells(*)
      integer(c_int64_t), value :: rows
    end function

    integer(c_int) function posta_fit(inputs, rows, columns, targets, outputs, options, progress, context, &
                                      model) bind(c)
      import
      real(c_double), intent(in) :: inputs(*), targets(*)
      integer(c_int64_t), value :: rows, columns, outputs
      character(kind=c_char), intent(in) :: options(*)
      type(c_funptr), value :: progress
      type(c_ptr), value :: context
      type(c_ptr), intent(out) :: model
    end function

    integer(c_int) function posta_fit_table(table, options, progress, context, model) bind(c)
      import
      type(c_ptr), value :: table, context
      character(kind=c_char), intent(in) :: options(*)
      type(c_funptr), value :: progress
      type(c_ptr), intent(out) :: model
    end function

    integer(c_int) function posta_predict(model, inputs, rows, columns, mean, sigma, outputs) bind(c)
      import
      type(c_ptr), value :: model
      real(c_double), intent(in) :: inputs(*)
      integer(c_int64_t), value :: rows, columns, outputs
      real(c_double), intent(out) :: mean(*), sigma(*)
    end function

    integer(c_int) function posta_predict_array(model, inputs, rank, shape, prediction) bind(c)
      import
      type(c_ptr), value :: model
      real(c_double), intent(in) :: inputs(*)
      integer(c_int64_t), value :: rank
      integer(c_int64_t), intent(in) :: shape(*)
      type(c_ptr), intent(out) :: prediction
    end function

    integer(c_int) function posta_predict_table(model, table, prediction) bind(c)
      import
      type(c_ptr), value :: model, table
      type(c_ptr), intent(out) :: prediction
    end function

    integer(c_int) function posta_prediction_shape(prediction, rank, shape) bind(c)
      import
      type(c_ptr), value :: prediction
      integer(c_int64_t), intent(out) :: rank, shape(6)
    end function

    integer(c_int) function posta_get(prediction, part, values, size) bind(c)
      import
      type(c_ptr), value :: prediction
      character(kind=c_char), intent(in) :: part(*)
      real(c_double), intent(out) :: values(*)
      integer(c_int64_t), value :: size
    end function

    integer(c_int) function posta_interval(prediction, level, lower, upper, size) bind(c)
      import
      type(c_ptr), value :: prediction
      real(c_double), value :: level
      real(c_double), intent(out) :: lower(*), upper(*)
      integer(c_int64_t), value :: size
    end function

    integer(c_int) function posta_quantile(prediction, level, values, size) bind(c)
      import
      type(c_ptr), value :: prediction
      real(c_double), value :: level
      real(c_double), intent(out) :: values(*)
      integer(c_int64_t), value :: size
    end function

    integer(c_int) function posta_probability_above(prediction, threshold, values, size) bind(c)
      import
      type(c_ptr), value :: prediction
      real(c_double), value :: threshold
      real(c_double), intent(out) :: values(*)
      integer(c_int64_t), value :: size
    end function

    integer(c_int) function posta_predict_structure(model, atoms, elements, positions, cell, periodic, energy, &
                                                    forces, stress, novelty) bind(c)
      import
      type(c_ptr), value :: model
      integer(c_int64_t), value :: atoms
      integer(c_int64_t), intent(in) :: elements(*)
      real(c_double), intent(in) :: positions(3, *)
      real(c_double), intent(in), optional :: cell(3, 3)
      integer(c_int64_t), intent(in), optional :: periodic(3)
      real(c_double), intent(out), optional :: energy(2), forces(3, atoms, 2), stress(3, 3, 2), novelty
    end function
  end interface

contains

  ! The message of this thread's latest failure.
  function posta_last_error() result(message)
    character(:), allocatable :: message
    character(kind=c_char), pointer :: letters(:)
    interface
      type(c_ptr) function last_error() bind(c, name="posta_last_error")
        import
      end function
      integer(c_size_t) function strlen(text) bind(c)
        import
        type(c_ptr), value :: text
      end function
    end interface

    call c_f_pointer(last_error(), letters, [strlen(last_error())])
    message = transfer(letters, repeat(" ", size(letters)))
  end function
end module
