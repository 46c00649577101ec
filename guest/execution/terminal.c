#include "guest/execution/terminal.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <termios.h>

/* With IUTF8, the line editor erases a whole character, and not its last byte. */
static bool expect_utf8(int slave)
{
    struct termios modes;
    if (tcgetattr(slave, &modes) < 0)
        return false;
    modes.c_iflag |= IUTF8;
    return tcsetattr(slave, TCSANOW, &modes) == 0;
}

bool terminal_open(struct terminal *terminal, const struct terminal_size *size, struct error *error)
{
    const int flags = O_RDWR | O_NOCTTY | O_CLOEXEC;
    terminal->master = posix_openpt(flags);
    if (terminal->master >= 0 && unlockpt(terminal->master) == 0)
        terminal->slave = ioctl(terminal->master, TIOCGPTPEER, flags);
    if (terminal->slave < 0 || !expect_utf8(terminal->slave))
        return fail_errno(error, "cannot make a terminal for the task");
    terminal_resize(terminal, size);
    return true;
}

void terminal_resize(const struct terminal *terminal, const struct terminal_size *size)
{
    ioctl(terminal->master, TIOCSWINSZ, &(struct winsize){size->rows, size->columns});
}

pid_t terminal_leader(const struct terminal *terminal)
{
    pid_t leader;
    return ioctl(terminal->master, TIOCGSID, &leader) == 0 ? leader : -1;
}

void terminal_close(struct terminal *terminal)
{
    if (terminal->slave >= 0)
        tcflow(terminal->slave, TCOOFF);
    close_fd(&terminal->slave);
    close_fd(&terminal->master);
}

void terminal_take_control(void)
{
    if (!isatty(STDIN_FILENO))
        return;
    setsid(); /* an execution's first process leads a session already */
    ioctl(STDIN_FILENO, TIOCSCTTY, 0);
}
