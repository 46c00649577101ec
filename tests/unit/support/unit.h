/* What every unit test includes. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>
#undef fail /* base/error.h has its own */
#undef skip /* and proto/tree/pack.h a member of this name */

#include "base/buffer.h"
#include "base/error.h"

#define UNUSED __attribute__((unused))

/* A test that main() does not list is an unused function, and so fails the build. */
#define TEST(name) static void name(void **state UNUSED)
#define UNIT_WITH_FIXTURE(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

/* `error` has the code, and its message has the words. */
#define assert_error(error, expected, words)                                                       \
    do {                                                                                           \
        if (!strstr((error).message, words))                                                       \
            assert_string_equal((error).message, words);                                           \
        assert_int_equal((error).code, expected);                                                  \
    } while (0)

#define assert_buffer(buffer, text)                                                                \
    do {                                                                                           \
        assert_int_equal((buffer).size, strlen(text));                                             \
        assert_memory_equal(buffer_data(&(buffer)), text, strlen(text));                           \
    } while (0)
