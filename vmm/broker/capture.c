#include "broker/capture.h"

#include <string.h>

#include "broker/jobs/cell.h"

void capture_add_result(struct capture *capture, struct cell_result *result)
{
    capture->results =
        must(reallocarray(capture->results, capture->result_count + 1, sizeof *result));
    capture->results[capture->result_count++] = *result;
    memset(result->forms, 0, sizeof result->forms);
}

void capture_drop_results(struct capture *capture)
{
    while (capture->result_count > 0)
        cell_result_free(&capture->results[--capture->result_count]);
}

void capture_free(struct capture *capture)
{
    capture_drop_results(capture);
    free(capture->results);
    json_decref(capture->fresh_reason);
    for (size_t i = 0; i < COUNT(capture->copies); i++)
        buffer_free(&capture->copies[i]);
    *capture = (struct capture){0};
}
