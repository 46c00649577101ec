#include "base/file/io.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>

/* Counts the bytes that one call moved. False if the transfer cannot go on. */
static bool advance(ssize_t result, size_t *done)
{
    if (result > 0)
        *done += (size_t)result;
    else if (result == 0)
        errno = ENODATA;
    return result > 0 || errno == EINTR;
}

bool io_read_all(int fd, void *data, size_t size)
{
    for (size_t done = 0; done < size;)
        if (!advance(read(fd, (char *)data + done, size - done), &done))
            return false;
    return true;
}

bool io_write_all(int fd, const void *data, size_t size)
{
    for (size_t done = 0; done < size;)
        if (!advance(write(fd, (const char *)data + done, size - done), &done))
            return false;
    return true;
}

bool io_read_at(int fd, void *data, size_t size, uint64_t offset)
{
    for (size_t done = 0; done < size;)
        if (!advance(pread(fd, (char *)data + done, size - done, (off_t)(offset + done)), &done))
            return false;
    return true;
}

bool io_write_at(int fd, const void *data, size_t size, uint64_t offset)
{
    const char *bytes = data;
    for (size_t done = 0; done < size;)
        if (!advance(pwrite(fd, bytes + done, size - done, (off_t)(offset + done)), &done))
            return false;
    return true;
}

bool io_size(int fd, uint64_t *size)
{
    off_t end = lseek(fd, 0, SEEK_END);
    *size = (uint64_t)end;
    return end >= 0;
}

int io_memory_file(const void *data, size_t size)
{
    autoclose int fd = memfd_create("mvbox", MFD_CLOEXEC);
    return fd >= 0 && io_write_at(fd, data, size, 0) ? take_fd(&fd) : -1;
}

bool io_set_nonblocking(int fd)
{
    return fcntl(fd, F_SETFL, O_NONBLOCK) == 0;
}

bool io_read_text(int folder, const char *path, char *text, size_t capacity)
{
    autoclose int fd = openat(folder, path, O_RDONLY | O_CLOEXEC);
    ssize_t size = fd < 0 ? -1 : read(fd, text, capacity - 1);
    text[size < 0 ? 0 : size] = '\0';
    return size >= 0;
}

bool io_write_text(int folder, const char *path, const char *format, ...)
{
    char text[128];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    autoclose int fd = openat(folder, path, O_WRONLY | O_CLOEXEC);
    return fd >= 0 && io_write_all(fd, text, strlen(text));
}

uint64_t io_read_counter(int folder, const char *path, const char *key)
{
    char text[2048];
    if (!io_read_text(folder, path, text, sizeof text))
        return 0;
    for (char *rest = text, *line; (line = strsep(&rest, "\n"));)
        if (strncmp(line, key, strlen(key)) == 0)
            return strtoull(line + strlen(key), NULL, 10);
    return 0;
}

int io_open_restricted(int folder, const char *path, int flags, uint64_t resolve)
{
    const struct open_how how = {.flags = (unsigned)flags | O_CLOEXEC, .resolve = resolve};
    return (int)syscall(SYS_openat2, folder, path, &how, sizeof how);
}

bool io_is_real_folder(const char *path)
{
    autoclose int fd =
        io_open_restricted(AT_FDCWD, path, O_PATH | O_DIRECTORY, RESOLVE_NO_SYMLINKS);
    return fd >= 0;
}

bool io_make_folders(const char *path, mode_t mode)
{
    if (mkdir(path, mode) == 0 || errno == EEXIST)
        return true;
    if (errno != ENOENT || !*path)
        return false;
    autofree char *copy = must(strdup(path));
    for (char *slash = copy; (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        if (mkdir(copy, mode) < 0 && errno != EEXIST)
            return false;
        *slash = '/';
    }
    return mkdir(path, mode) == 0 || errno == EEXIST;
}
