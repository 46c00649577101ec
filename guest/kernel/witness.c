// SPDX-License-Identifier: GPL-2.0
/* The witness: tells the agent which files a task looks up, which programs it starts and which
 * system calls it is refused. It sees what the kernel itself resolved, so a symbolic link, a
 * raw system call or a second thread that rewrites the name changes nothing. It decides nothing. */
#include "witness.h"

#include <linux/capability.h>
#include <linux/cgroup.h>
#include <linux/fs.h>
#include <linux/mount.h>
#include <linux/poll.h>
#include <linux/proc_fs.h>
#include <linux/timer.h>
#include <linux/uaccess.h>

/* Waking the agent costs more than many records, so they gather for this long. */
#define GATHER_JIFFIES (HZ / 50)
#define TALLY_SIZE (sizeof(struct witness_record) + sizeof(tally.counters))

static struct witness_place places[WITNESS_MAX_PLACES];
static u8 prefix_sizes[WITNESS_MAX_PLACES];
static unsigned int place_count; /* 0 until the witness is started */

static DEFINE_SPINLOCK(lock); /* of the queue and the tally */
static char queue[WITNESS_QUEUE_SIZE];
static size_t queued;
static struct {
    u64 cgroup; /* 0 while nothing is counted */
    u64 counters[WITNESS_COUNTERS];
} tally;

static DECLARE_WAIT_QUEUE_HEAD(readers);
static DECLARE_WAIT_QUEUE_HEAD(writers);

static void wake_reader(struct timer_list *timer)
{
    wake_up(&readers);
}

static DEFINE_TIMER(gathering, wake_reader);

static bool is_started(void)
{
    return smp_load_acquire(&place_count) > 0;
}

static u64 current_cgroup(void)
{
    guard(rcu)();
    return cgroup_id(task_dfl_cgroup(current));
}

/* The last tally always has room, so that a read can take it along. */
static bool has_room(size_t size)
{
    return READ_ONCE(queued) + size + TALLY_SIZE <= sizeof(queue);
}

static void append(const void *data, size_t size)
{
    memcpy(queue + queued, data, size);
    WRITE_ONCE(queued, queued + size);
}

static void close_tally(void)
{
    const struct witness_record record = {
        .cgroup = tally.cgroup, .kind = WITNESS_TALLY, .detail_size = sizeof(tally.counters)};

    if (!tally.cgroup)
        return;
    append(&record, sizeof(record));
    append(tally.counters, sizeof(tally.counters));
    memset(&tally, 0, sizeof(tally));
}

/* Never waits, since the agent itself waits for a new process to enter its folder. While the
 * queue is full, a count can therefore go to the wrong one of two executions. */
static void add_to_tally(enum witness_treatment counter)
{
    u64 cgroup = current_cgroup();

    guard(spinlock)(&lock);
    if (tally.cgroup != cgroup && has_room(TALLY_SIZE))
        close_tally();
    if (!tally.cgroup)
        tally.cgroup = cgroup;
    tally.counters[counter]++;
}

static bool try_append(const struct witness_note *note, size_t size)
{
    guard(spinlock)(&lock);
    if (!has_room(size)) {
        wake_up(&readers);
        return false;
    }
    append(note, size);
    if (!timer_pending(&gathering))
        mod_timer(&gathering, jiffies + GATHER_JIFFIES);
    return true;
}

/* No signal ends the wait, or a task could kill a process of its own to lose a record. */
static void submit(struct witness_note *note)
{
    struct witness_record *record = &note->record;
    size_t size = sizeof(*record) + record->path_size + record->detail_size;

    record->cgroup = current_cgroup();
    record->pid = task_tgid_nr(current);
    while (!try_append(note, size))
        wait_event(writers, has_room(size));
}

void witness_begin(struct witness_note *note, const struct path *path)
{
    const struct path mount = {.mnt = path->mnt, .dentry = path->mnt->mnt_root};
    char *text = d_path(path, note->text, WITNESS_MAX_PATH);
    bool too_deep = IS_ERR(text);

    if (too_deep)
        text = d_path(&mount, note->text, WITNESS_MAX_PATH);
    if (IS_ERR(text))
        text = "/";
    note->record = (struct witness_record){.path_size = strlen(text)};
    memmove(note->text, text, note->record.path_size);
    if (too_deep)
        witness_extend(note, "...");
}

void witness_extend(struct witness_note *note, const char *rest)
{
    char *text = note->text;
    size_t size = note->record.path_size, part;

    for (; *rest; rest += part + (rest[part] == '/')) {
        part = strchrnul(rest, '/') - rest;
        if (part == 2 && !memcmp(rest, "..", 2)) {
            while (size > 1 && text[--size] != '/')
                continue;
        } else if (part > 1 || (part == 1 && *rest != '.')) {
            size_t kept;

            if (size > 1 && size < WITNESS_MAX_PATH - 1)
                text[size++] = '/';
            kept = min_t(size_t, part, WITNESS_MAX_PATH - 1 - size);
            memcpy(text + size, rest, kept);
            size += kept;
        }
    }
    note->record.path_size = size;
}

/* A process's own entries go by one name, whatever its number. */
static void name_self(struct witness_note *note)
{
    static const char self[] = "/proc/self";
    char own[24];
    size_t size = note->record.path_size, prefix, rest;

    if (size <= strlen("/proc/") || memcmp(note->text, "/proc/", strlen("/proc/")))
        return;
    prefix = scnprintf(own, sizeof(own), "/proc/%d", task_tgid_nr(current));
    if (size < prefix || memcmp(note->text, own, prefix) ||
        (size > prefix && note->text[prefix] != '/'))
        return;
    rest = min_t(size_t, size - prefix, WITNESS_MAX_PATH - sizeof(self));
    memmove(note->text + strlen(self), note->text + prefix, rest);
    memcpy(note->text, self, strlen(self));
    note->record.path_size = strlen(self) + rest;
}

static unsigned int find_place(struct witness_note *note)
{
    size_t size = note->record.path_size;

    note->text[size++] = '/';
    for (unsigned int i = 0; i < place_count; i++)
        if (prefix_sizes[i] <= size && note->text[1] == places[i].prefix[1] &&
            !memcmp(note->text, places[i].prefix, prefix_sizes[i]))
            return i;
    return WITNESS_MAX_PLACES;
}

void witness_access(struct witness_note *note, enum witness_kind kind, const char *name, int error)
{
    struct witness_record *record = &note->record;

    /* A pipe or a socket, reached through a descriptor that the task has anyway. */
    if (!is_started() || note->text[0] != '/')
        return;
    name_self(note);
    record->place = find_place(note);
    if (record->place < WITNESS_MAX_PLACES &&
        places[record->place].treatments[kind] < WITNESS_COUNTERS) {
        add_to_tally(places[record->place].treatments[kind]);
        return;
    }
    record->kind = kind;
    record->number = -error;
    record->detail_size = strnlen(name, WITNESS_MAX_PATH);
    record->cut = name[record->detail_size] != '\0';
    memcpy(note->text + record->path_size, name, record->detail_size);
    submit(note);
}

/* Its lookup was reported as a probe. Only a file system that is read-only makes it more. */
void witness_change(const struct path *path, int error)
{
    struct witness_note note __uninitialized;

    if (error != -EROFS || !witness_watches())
        return;
    witness_begin(&note, path);
    witness_access(&note, WITNESS_WRITE, "", error);
}

/* The program has not yet run an instruction, so its arguments are as it will find them. */
void witness_exec(const struct file *program)
{
    struct witness_note note __uninitialized;
    struct witness_record *record = &note.record;
    size_t size, kept;

    if (!witness_watches() || !is_started())
        return;
    witness_begin(&note, &program->f_path);
    size = current->mm->arg_end - current->mm->arg_start;
    kept = min_t(size_t, size, WITNESS_MAX_DETAIL);
    kept -=
        copy_from_user(note.text + record->path_size, (void __user *)current->mm->arg_start, kept);
    record->kind = WITNESS_EXEC;
    record->place = WITNESS_MAX_PLACES;
    record->detail_size = kept;
    record->cut = kept < size;
    submit(&note);
}

void witness_refusal(int syscall, int error)
{
    struct witness_note note __uninitialized;

    /* ENOSYS is for the calls that libraries try, and then do without. */
    if (!is_started() || error == ENOSYS)
        return;
    note.record = (struct witness_record){
        .kind = WITNESS_REFUSAL, .number = syscall, .place = WITNESS_MAX_PLACES};
    submit(&note);
}

static DEFINE_MUTEX(file_lock);

static ssize_t witness_read(struct file *file, char __user *to, size_t capacity, loff_t *offset)
{
    static char taken[WITNESS_QUEUE_SIZE];
    size_t size;

    if (capacity < sizeof(taken))
        return -EINVAL;
    guard(mutex)(&file_lock);
    spin_lock(&lock);
    close_tally();
    size = queued;
    memcpy(taken, queue, size);
    WRITE_ONCE(queued, 0);
    timer_delete(&gathering);
    spin_unlock(&lock);
    wake_up_all(&writers);
    return copy_to_user(to, taken, size) ? -EFAULT : size;
}

static ssize_t witness_write(struct file *file, const char __user *from, size_t size,
                             loff_t *offset)
{
    unsigned int count = size / sizeof(*places);

    guard(mutex)(&file_lock);
    if (place_count || size % sizeof(*places) || size > sizeof(places))
        return -EINVAL;
    if (copy_from_user(places, from, size))
        return -EFAULT;
    for (unsigned int i = 0; i < count; i++)
        prefix_sizes[i] = strnlen(places[i].prefix, sizeof(places[i].prefix));
    smp_store_release(&place_count, count);
    return size;
}

static __poll_t witness_poll(struct file *file, poll_table *table)
{
    poll_wait(file, &readers, table);
    return READ_ONCE(queued) ? EPOLLIN : 0;
}

/* The file's mode would not keep out a task that is root. */
static int witness_open(struct inode *inode, struct file *file)
{
    return capable(CAP_SYS_ADMIN) ? 0 : -EACCES;
}

static int __init witness_init(void)
{
    static const struct proc_ops operations = {.proc_open = witness_open,
                                               .proc_read = witness_read,
                                               .proc_write = witness_write,
                                               .proc_poll = witness_poll};

    return proc_create("witness", 0600, NULL, &operations) ? 0 : -ENOMEM;
}
fs_initcall(witness_init);
