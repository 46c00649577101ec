#include "broker/terminal.h"

#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/pidfd.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <termios.h>

#include "base/file/io.h"

#define DEFAULT_SIZE ((struct terminal_size){24, 80})
#define PATIENCE_SECONDS 5 /* for a terminal that takes no output */

/* Undoes all that worker/escape_filter.c lets a guest set. Leaving the alternate screen moves the
 * cursor to where that was last entered, so it is entered first. */
static const char reset[] = "\033[?1049h\0337\033[r\0338\033[?1049l"  /* screen and margins */
                            "\033[m\033(B\033[4l\033[?7h"             /* text */
                            "\033[?12l\033[?25h\033[0 q"              /* the cursor */
                            "\033>\033[?1;1000;1002;1003;1006;2004l"; /* keys and mouse */

static bool have_same_modes(const struct termios *a, const struct termios *b)
{
    return a->c_iflag == b->c_iflag && a->c_oflag == b->c_oflag && a->c_lflag == b->c_lflag;
}

/* False if the owner has ended, or has closed its socket. Its helper may have that open too. */
static bool await_owner(int socket, int owner)
{
    struct pollfd polls[] = {{socket, POLLIN, 0}, {owner, POLLIN, 0}};
    poll(polls, COUNT(polls), -1);
    return !polls[1].revents && io_read_all(socket, &(char){0}, 1);
}

/* In a session of its own, the restorer outlives a signal to its owner's group, and job control
 * does not keep it from the terminal. */
static _Noreturn void run_restorer(int socket, int owner)
{
    struct termios original, raw, last;
    setsid();
    prctl(PR_SET_NAME, "mvbox-terminal");
    if (!await_owner(socket, owner))
        _exit(EXIT_SUCCESS);
    bool has_keyboard = tcgetattr(STDIN_FILENO, &original) == 0;
    if (has_keyboard) {
        raw = original;
        cfmakeraw(&raw);
        tcsetattr(STDIN_FILENO, TCSANOW, &raw);
    }
    io_write_all(socket, "", 1);
    await_owner(socket, owner);

    /* After a SIGKILL, the user's shell may already have set the modes that it wants. Input that is
     * still unread was meant for the guest, and must not reach that shell. */
    if (has_keyboard && tcgetattr(STDIN_FILENO, &last) == 0 && have_same_modes(&last, &raw)) {
        tcflush(STDIN_FILENO, TCIFLUSH);
        tcsetattr(STDIN_FILENO, TCSANOW, &original);
    }
    alarm(PATIENCE_SECONDS);
    if (isatty(STDOUT_FILENO))
        io_write_all(STDOUT_FILENO, reset, strlen(reset));
    _exit(EXIT_SUCCESS);
}

static bool start_restorer(struct terminal *terminal, struct error *error)
{
    int ends[2];
    autoclose int self = pidfd_open(getpid(), 0);
    if (self < 0 || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return fail_errno(error, "cannot prepare to restore the terminal");
    autoclose int ours = ends[0];
    autoclose int theirs = ends[1];
    pid_t pid = fork();
    if (pid == 0)
        run_restorer(theirs, self);
    if (pid < 0)
        return fail_errno(error, "cannot start the process that restores the terminal");
    terminal->restorer = take_fd(&ours);
    terminal->has_restorer = true;
    return true;
}

static struct terminal_size read_size(void)
{
    struct winsize size;
    for (int fd = STDOUT_FILENO; fd >= STDIN_FILENO; fd--)
        if (ioctl(fd, TIOCGWINSZ, &size) == 0 && size.ws_row && size.ws_col)
            return (struct terminal_size){size.ws_row, size.ws_col};
    return DEFAULT_SIZE;
}

static void resizes_ready(void *owner, short events)
{
    struct terminal *terminal = owner;
    (void)events;
    if (!io_read_all(terminal->resizes.fd, &(struct signalfd_siginfo){0},
                     sizeof(struct signalfd_siginfo)))
        return;
    terminal->size = read_size();
    terminal->on_resize(terminal->owner);
}

bool terminal_open(struct terminal *terminal, struct loop *loop, bool is_shown, struct error *error)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGWINCH);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    *terminal = (struct terminal){read_size()};
    if (!is_shown)
        return true;
    pid_t foreground = tcgetpgrp(STDIN_FILENO);
    if (foreground > 0 && foreground != getpgrp())
        return misused(error, "--tty cannot take the terminal from the background: run mvbox in "
                              "the foreground, or give it another standard input");
    if (!start_restorer(terminal, error))
        return false;
    int fd = signalfd(-1, &signals, SFD_NONBLOCK | SFD_CLOEXEC);
    if (fd < 0)
        return fail_errno(error, "cannot watch the terminal's size");
    watch_open(&terminal->resizes, loop, fd, 0, resizes_ready, terminal);
    return true;
}

void terminal_begin(struct terminal *terminal, void (*on_resize)(void *owner), void *owner)
{
    terminal->on_resize = on_resize;
    terminal->owner = owner;
    terminal->resizes.events = POLLIN;
    if (terminal->has_restorer && io_write_all(terminal->restorer, "", 1))
        io_read_all(terminal->restorer, &(char){0}, 1);
}

void terminal_close(struct terminal *terminal)
{
    watch_close(&terminal->resizes);
    if (!terminal->has_restorer)
        return;
    shutdown(terminal->restorer, SHUT_WR);
    io_read_all(terminal->restorer, &(char){0}, 1); /* ends when the restorer does */
    close(terminal->restorer);
    terminal->has_restorer = false;
}
