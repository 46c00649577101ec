#include "config/lookalike.h"

#include <string.h>

#define SPACE "a no-break space: type a plain space in its place"
#define INVISIBLE "an invisible character: type the line again"
#define QUOTE "a curly quote: type \" or ' in its place"
#define DASH "a typographic dash or bullet: type - in its place"

static const struct {
    const char *text, *advice;
} lookalikes[] = {
    {"```", "a Markdown fence: remove the lines that begin with ```"},
    {"~~~", "a Markdown fence: remove the lines that begin with ~~~"},
    {NO_BREAK_SPACE, SPACE},
    {"\u202f", SPACE},
    {"\u3000", "a full-width space: type a plain space in its place"},
    {"\uff1a", "a full-width colon: type : and a space in its place"},
    {"\u200b", INVISIBLE},
    {"\u2060", INVISIBLE},
    {"\ufeff", INVISIBLE},
    {"\u2018", QUOTE},
    {"\u201c", QUOTE},
    {"\u201e", QUOTE},
    {"\u2011", DASH},
    {"\u2013", DASH},
    {"\u2014", DASH},
    {"\u2022", DASH},
};

const char *lookalike_find(const char *text, size_t line)
{
    for (; line > 1 && *text; line--) {
        text += strcspn(text, "\r\n");
        text += strncmp(text, "\r\n", 2) == 0 ? 2 : *text != '\0';
    }
    if (strncmp(text + strspn(text, " \t"), "//", 2) == 0)
        return "a comment that begins with //: begin it with #";
    for (size_t i = 0; i < COUNT(lookalikes); i++)
        if (memmem(text, strcspn(text, "#\r\n"), lookalikes[i].text, strlen(lookalikes[i].text)))
            return lookalikes[i].advice;
    return NULL;
}
