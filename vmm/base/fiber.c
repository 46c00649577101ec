#include "base/fiber.h"

#include <sys/mman.h>

#include "base/loop.h"

#define SLICE_US 2000
#define STACK_SIZE (2 * MIB) /* jansson recurses 2048 levels deep */
#define GUARD_SIZE (64 * KIB)

static ucontext_t caller;
static struct fiber *running;
static int64_t slice_end;
static char *spare_stack; /* most runs never pause, so one stack serves them all */

static char *take_stack(void)
{
    char *stack = spare_stack;
    spare_stack = NULL;
    if (stack)
        return stack;
    stack = mmap(NULL, STACK_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK,
                 -1, 0);
    if (stack == MAP_FAILED || mprotect(stack, GUARD_SIZE, PROT_NONE) < 0)
        abort();
    return stack;
}

static void fiber_main(void)
{
    running->function(running->argument);
    running->function = NULL;
}

void fiber_run(struct fiber *fiber, void (*function)(void *argument), void *argument)
{
    if (!fiber_is_paused(fiber)) {
        *fiber = (struct fiber){.stack = take_stack(), .function = function, .argument = argument};
        getcontext(&fiber->context);
        fiber->context.uc_stack = (stack_t){.ss_sp = fiber->stack, .ss_size = STACK_SIZE};
        fiber->context.uc_link = &caller;
        makecontext(&fiber->context, fiber_main, 0);
    }
    running = fiber;
    slice_end = now_us() + SLICE_US;
    swapcontext(&caller, &fiber->context);
    running = NULL;
    if (fiber->function)
        return;
    if (spare_stack)
        munmap(spare_stack, STACK_SIZE);
    spare_stack = fiber->stack;
    fiber->stack = NULL;
}

void fiber_yield(void)
{
    if (running && now_us() >= slice_end)
        swapcontext(&running->context, &caller);
}

void buffer_append_paced(struct buffer *buffer, const char *data, size_t size)
{
    buffer_reserve(buffer, size);
    for (; size > MIB; data += MIB, size -= MIB) {
        buffer_append(buffer, data, MIB);
        fiber_yield();
    }
    buffer_append(buffer, data, size);
}
