/* mvbox-origin: finds where a finding's host or path stands in what the task was given. It parses
 * hostile archives, so it first gives up all but its descriptors. See proto/origin.h. */
#include <locale.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <time.h>

#include "base/confine/privilege.h"
#include "base/confine/seccomp.h"
#include "base/file/io.h"
#include "origin/search.h"

#define MAX_MEMORY (512 * MIB)
#define GRACE_SECONDS 2 /* for answering with what has been found, once the time is over */

static volatile sig_atomic_t is_late;

static void on_time_over(int number)
{
    (void)number;
    is_late = true;
}

static bool lower_limit(int resource, rlim_t soft, rlim_t hard)
{
    struct rlimit old;
    return getrlimit(resource, &old) == 0 &&
           setrlimit(resource,
                     &(struct rlimit){MIN(old.rlim_cur, soft), MIN(old.rlim_max, hard)}) == 0;
}

static bool confine(void)
{
    static const struct syscall_rule searching[] = {
        {SYS_read, "the items and the events"},
        {SYS_write, "the answer", ARGUMENT_IS(0, ORIGIN_FD_ANSWER)},
        {SYS_brk, "buffers"},
        {SYS_mmap, "the same", ARGUMENT_LACKS(2, PROT_EXEC)},
        {SYS_mremap, "the same"},
        {SYS_munmap, "the same"},
        {SYS_getrandom, "Expat salts its hashes"},
        {SYS_rt_sigreturn, "go on when the time is over"},
        {SYS_exit_group, "end"},
    };
    struct error error;
    /* Each of these would otherwise open a file later. The locale is for the names in archives. */
    setlocale(LC_CTYPE, "C.UTF-8");
    tzset();
    json_object_seed(0);
    /* Any other call fails and does not kill, since libraries try some and then do without. */
    return signal(SIGXCPU, on_time_over) != SIG_ERR && privilege_drop(&error) &&
           lower_limit(RLIMIT_CPU, ORIGIN_CPU_SECONDS, ORIGIN_CPU_SECONDS + GRACE_SECONDS) &&
           lower_limit(RLIMIT_DATA, MAX_MEMORY, MAX_MEMORY) &&
           lower_limit(RLIMIT_FSIZE, ORIGIN_MAX_ANSWER, ORIGIN_MAX_ANSWER) &&
           seccomp_install(&(struct syscall_table){searching, COUNT(searching)}, 1,
                           SECCOMP_RET_ERRNO | EPERM, &error);
}

/* Returns the bytes of the next item, to be freed; NULL if there is none. */
static char *read_item(int fd, struct origin_item *item)
{
    if (is_late || !io_read_all(fd, item, sizeof *item) || item->size > ORIGIN_MAX_ITEM)
        return NULL;
    char *data = must(malloc(item->size + 1));
    if (io_read_all(fd, data, item->size))
        return data;
    free(data);
    return NULL;
}

static void read_events(struct origin_search *search, FILE *events)
{
    autofree char *line = NULL;
    for (size_t capacity = 0; !is_late && getline(&line, &capacity, events) > 0;) {
        /* Most events are of no interest, and need no parsing. */
        if (!strstr(line, "\"sha256\"") && !strstr(line, "\"reply_bytes\"") &&
            !strstr(line, "\"record.absent\""))
            continue;
        json_auto_t *event = json_loads(line, JSON_ALLOW_NUL, NULL);
        search_add_event(search, event);
    }
}

static void read_items(struct origin_search *search, int fd)
{
    struct origin_item item;
    for (char *data; (data = read_item(fd, &item)); free(data))
        search_add_item(search, &item, data);
}

int main(void)
{
    static struct origin_search search = {.scanner.is_late = &is_late};
    struct origin_item item;
    FILE *events = fdopen(ORIGIN_FD_EVENTS, "r");
    autofree char *text = events && confine() ? read_item(ORIGIN_FD_BROKER_ITEMS, &item) : NULL;
    if (!text) {
        fputs("mvbox-origin is started by mvbox itself\n", stderr);
        return EXIT_ERROR;
    }
    json_auto_t *request = json_loadb(text, item.size, 0, NULL);
    search_begin(&search, request);
    read_events(&search, events);
    read_items(&search, ORIGIN_FD_BROKER_ITEMS);
    read_items(&search, ORIGIN_FD_HOST_ITEMS);
    return json_write_line(ORIGIN_FD_ANSWER, search_end(&search)) ? EXIT_SUCCESS : EXIT_ERROR;
}
