#include "image/identity.h"

#include <string.h>

#include "image/settings.h"

bool identity_of(const struct image *image, char id[IMAGE_ID_TEXT], struct error *error)
{
    char settings[DIGEST_TEXT], root[DIGEST_TEXT], lines[4 * DIGEST_TEXT];
    struct digest digest;
    digest_begin(&digest);
    if (!digest_add_file(&digest, image->fd))
        return fail_errno_as(error, ERROR_IMAGE, "cannot read the image");
    digest_text(&digest, root);
    autofree char *text = settings_text(image->settings);
    digest_text_of(text, strlen(text), settings);
    snprintf(lines, sizeof lines, "%s  " IMAGE_SETTINGS "\n%s  " IMAGE_ROOT "\n", settings, root);
    digest_text_of(lines, strlen(lines), stpcpy(id, ID_PREFIX));
    return true;
}

const char *identity_digits(const char *text)
{
    if (!text || strncmp(text, ID_PREFIX, strlen(ID_PREFIX)) != 0)
        return NULL;
    text += strlen(ID_PREFIX);
    size_t count = strspn(text, "0123456789abcdef");
    return count == DIGEST_TEXT - 1 && !text[count] ? text : NULL;
}
