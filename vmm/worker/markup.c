#include "worker/markup.h"

#include <ctype.h>
#include <string.h>

#define IS_ANY(text, ...) is_any(text, (const char *const[]){__VA_ARGS__, NULL})
#define APPEND(text, c) append(text, sizeof(text), c)

static bool is_any(const char *text, const char *const *words)
{
    while (*words && strcasecmp(text, *words) != 0)
        words++;
    return *words != NULL;
}

bool markup_is_rendered(const char *path)
{
    const char *dot = strrchr(path, '.');
    return dot && IS_ANY(dot, ".html", ".htm", ".xhtml", ".svg", ".md", ".markdown");
}

/* Drops the character if `text` is full. */
static void append(char *text, size_t capacity, char c)
{
    size_t size = strlen(text);
    if (size + 1 < capacity) {
        text[size] = c;
        text[size + 1] = '\0';
    }
}

/* Whether `text` came just before the last `skipped` characters. */
static bool follows(const struct markup *markup, size_t skipped, const char *text)
{
    size_t size = strlen(text);
    return memcmp(markup->recent + sizeof markup->recent - skipped - size, text, size) == 0;
}

static bool attribute_loads(const struct markup *markup)
{
    const char *attribute = markup->attribute;
    if (IS_ANY(attribute, "href", "xlink:href"))
        return !IS_ANY(markup->tag, "a", "area");
    return IS_ANY(attribute, "src", "srcset", "imagesrcset", "srcdoc", "poster", "data",
                  "background", "style", "to", "values") ||
           strncmp(attribute, "on", 2) == 0;
}

/* Whether a browser would load the URL that began `size` characters ago. */
static bool loads(const struct markup *markup, size_t size)
{
    bool in_tag = markup->state == IN_VALUE;
    if (markup->is_script && size > strlen("//"))
        return true;
    if (in_tag && attribute_loads(markup))
        return true;
    if (in_tag)
        return follows(markup, size, "url(") ||
               (IS_ANY(markup->tag, "meta") && follows(markup, size, "url="));
    /* In a script, two slashes alone begin a comment. */
    if (markup->in_script)
        return size > strlen("//");
    if (markup->in_style)
        return follows(markup, size, "url(") || follows(markup, size, "@import") ||
               follows(markup, size, "image-set(");
    return (markup->in_image && (follows(markup, size, "](") || follows(markup, size, "](<"))) ||
           (markup->has_image && follows(markup, size, "]:"));
}

static void see_character(struct markup *markup, char c)
{
    static const char *const beginnings[] = {"https:", "http:", "wss:", "ws:", "ftp:", "//"};
    bool separates = isspace((uint8_t)c) || strchr("\"'`", c);
    if (*markup->url) {
        markup->url_ended |= separates || strchr("<>)", c);
        if (!markup->url_ended)
            APPEND(markup->url, c);
        return;
    }
    if (separates)
        return;
    char *last = &markup->recent[sizeof markup->recent - 1];
    memmove(markup->recent, markup->recent + 1, sizeof markup->recent - 1);
    *last = (char)(c == '\\' ? '/' : tolower((uint8_t)c));

    /* Markdown's images: ![text](URL), or ![text] and, further on, [text]: URL. */
    if (markup->in_image && last[-1] == ']' && c != '(')
        markup->has_image = true;
    markup->in_image = follows(markup, 0, "![") || (markup->in_image && c != ')');

    /* Two slashes within a path, or within the base64 of a data: URL, do not begin a URL. */
    bool within = *last == '/' && !strchr("=(,:<t", last[-2]);
    for (size_t i = 0; (*last == ':' || *last == '/') && !within && i < COUNT(beginnings); i++) {
        size_t size = strlen(beginnings[i]);
        bool is_data = *last == '/' && last[-2] == 't' && !follows(markup, size, "@import");
        if (follows(markup, 0, beginnings[i]) && !is_data && loads(markup, size)) {
            memcpy(markup->url, beginnings[i], size + 1);
            return;
        }
    }
}

static char decode_entity(const char *entity)
{
    if (entity[1] != '#')
        return IS_ANY(entity, "&colon") ? ':' : IS_ANY(entity, "&sol", "&bsol") ? '/' : '&';
    bool hex = tolower((uint8_t)entity[2]) == 'x';
    unsigned long code = strtoul(entity + 2 + hex, NULL, hex ? 16 : 10);
    return (char)(code > 0 && code < 0x80 ? code : '?');
}

/* A character reference hides a URL from a search, but not from a browser. */
static void see_encoded(struct markup *markup, char c)
{
    char *entity = markup->entity;
    if (*entity && (isalnum((uint8_t)c) || c == '#')) {
        if (c != '0' || !IS_ANY(entity, "&#", "&#x"))
            APPEND(markup->entity, c);
        return;
    }
    bool ends_entity = *entity && c == ';';
    if (*entity)
        see_character(markup, decode_entity(entity));
    *entity = '\0';
    if (c == '&' && !*markup->url)
        APPEND(markup->entity, c);
    else if (!ends_entity)
        see_character(markup, c);
}

static void end_tag(struct markup *markup)
{
    markup->in_script =
        IS_ANY(markup->tag, "script") || (markup->in_script && !IS_ANY(markup->tag, "/script"));
    markup->in_style =
        IS_ANY(markup->tag, "style") || (markup->in_style && !IS_ANY(markup->tag, "/style"));
    markup->state = IN_TEXT;
}

static void scan_tag(struct markup *markup, char c)
{
    bool space = isspace((uint8_t)c);
    if (markup->state == IN_TAG_NAME && !*markup->tag && !isalpha((uint8_t)c) && c != '/') {
        markup->state = c == '<' ? IN_TAG_NAME : IN_TEXT;
    } else if (c == '>') {
        end_tag(markup);
    } else if (markup->state == IN_TAG_NAME && !space && (c != '/' || !*markup->tag)) {
        APPEND(markup->tag, (char)tolower((uint8_t)c));
    } else if (markup->state == BEFORE_VALUE) {
        markup->quote = (char)(c == '"' || c == '\'' ? c : '\0');
        markup->state = space ? BEFORE_VALUE : IN_VALUE;
    } else if (space || c == '/' || c == '=') {
        markup->state = c == '=' ? BEFORE_VALUE : IN_TAG;
        markup->attribute_ended = true;
    } else {
        if (markup->attribute_ended)
            *markup->attribute = '\0';
        markup->attribute_ended = false;
        APPEND(markup->attribute, (char)tolower((uint8_t)c));
    }
}

void markup_scan(struct markup *markup, const char *data, size_t size)
{
    for (size_t i = 0; i < size && !markup->url_ended; i++) {
        char c = data[i];
        /* Skipping NULs makes UTF-16 read as ASCII. */
        if (c == '\0')
            continue;
        if (markup->state == IN_TEXT && c == '<') {
            markup->state = IN_TAG_NAME;
            *markup->tag = '\0';
        } else if (markup->state == IN_VALUE && !markup->quote && c == '>') {
            end_tag(markup);
        } else if (markup->state == IN_VALUE) {
            if (markup->quote ? c == markup->quote : isspace((uint8_t)c))
                markup->state = IN_TAG;
        } else if (markup->state != IN_TEXT) {
            scan_tag(markup, c);
        }
        see_encoded(markup, c);
    }
}
