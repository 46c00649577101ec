#include "tests/fuzz/support/fuzz.h"

#include <fcntl.h>
#include <signal.h>

#include "base/file/io.h"

int LLVMFuzzerInitialize(int *count, char ***arguments);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerInitialize(int *count, char ***arguments)
{
    signal(SIGPIPE, SIG_IGN);
    if (*count != 3 || strcmp((*arguments)[1], "--seeds") != 0)
        return 0;
    require(chdir((*arguments)[2]) == 0);
    fuzz_seeds();
    exit(EXIT_SUCCESS);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    fuzz_one((struct input){data, size});
    return 0;
}

void fuzz_save(struct buffer *seed)
{
    static unsigned count;
    char name[32];
    snprintf(name, sizeof name, "seed-%u", ++count);
    autoclose int fd = open(name, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    require(fd >= 0 && io_write_all(fd, buffer_data(seed), seed->size));
    buffer_free(seed);
}

struct input input_take(struct input *input, size_t size)
{
    const struct input taken = {input->data, MIN(size, input->size)};
    input->data += taken.size;
    input->size -= taken.size;
    return taken;
}

void input_copy(struct input *input, void *out, size_t size)
{
    const struct input taken = input_take(input, size);
    memset(out, 0, size);
    memcpy(out, taken.data, taken.size);
}
