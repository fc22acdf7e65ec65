! Adds a step to the header of DIRECTORY/state, and a line to DIRECTORY/log, which it leaves open.
program restart
  character(1000) :: folder
  integer :: step = 0, state, log, status
  logical :: found
  call get_command_argument(1, folder)
  inquire(file=trim(folder) // '/state', exist=found)
  open(newunit=state, file=trim(folder) // '/state', status='old', iostat=status)
  if (found .neqv. status == 0) stop 2
  if (found) then
    read(state, '(5x, i2)') step
    close(state, status='delete')
  end if
  open(newunit=state, file=trim(folder) // '/state', status='new')
  write(state, '(a, i2.2)') 'step ', step + 1
  close(state)
  open(newunit=log, file=trim(folder) // '/log', position='append')
  write(log, '(i0)') step + 1
end program
