/* How mvbox-image is started. It is the only program that parses archives and other images'
 * files, and it can write only to the folder and the descriptors that it is given.
 *
 * Its one argument is a JSON object:
 *
 *   "action"      "import", "derive" or "export"
 *   "name"        what messages call the source
 *   "progress"    whether to show progress on standard error
 *   "mkfs"        the path of mkfs.erofs; absent if there is none
 *   "max_size", "max_files"
 *   "ref"         for import: which of the source's images; may be absent
 *   "id"          for export: that of the image
 *
 * Import and derive leave an image in the folder's DRAFT_IMAGE. After a failure its status is
 * not 0, and its standard output holds the reason. At its limit of processor time it ends with
 * SIGXCPU, and at that of memory it may end with SIGABRT. */
#pragma once

#define PATH_CONVERTER "libexec/mvbox/mvbox-image"
#define CONVERT_NO_MKFS "there is no mkfs.erofs: install erofs-utils"

enum {
    CONVERT_FD_FOLDER = 3, /* import, derive: a draft */
    CONVERT_FD_DATA,       /* import: the source. derive: a layer. export: where the bundle goes */
    CONVERT_FD_ROOT,       /* derive: the root.erofs to begin with. export: the image's */
    CONVERT_FD_SETTINGS,   /* derive, export: the image.json of the result */
    CONVERT_FD_COUNT,
};
