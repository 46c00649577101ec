/* Searches an input for two subjects. The first byte chooses the input's name, and whether the rest
 * is packed into a zip archive as a member, so that the XML behind the checksums is reached too.
 * Covers: vmm/origin/scan.c vmm/origin/table.c vmm/origin/office.c vmm/origin/document.c */
#include <archive.h>
#include <archive_entry.h>

#include "origin/document.h"
#include "tests/fuzz/support/fuzz.h"

#define STRINGS "<sst><si><t>note</t></si><si><t>evil.</t><t>example</t></si></sst>"

static const char *const names[] = {
    "a.csv", "a.txt", "a", "xl/worksheets/a.xml", "xl/sharedStrings.xml", "word/document.xml"};
#define FIRST_MEMBER 3

static void add_member(struct archive *zip, const char *name, const void *data, size_t size)
{
    struct archive_entry *entry = archive_entry_new();
    archive_entry_set_pathname(entry, name);
    archive_entry_set_mode(entry, AE_IFREG);
    archive_entry_set_size(entry, (la_int64_t)size);
    require(archive_write_header(zip, entry) == ARCHIVE_OK);
    archive_write_data(zip, data, size);
    archive_entry_free(entry);
}

static void pack(struct buffer *out, const char *name, struct input input)
{
    size_t capacity = input.size + 4 * KIB, size;
    struct archive *zip = archive_write_new();
    archive_write_set_format_zip(zip);
    archive_write_zip_set_compression_store(zip);
    archive_write_set_bytes_per_block(zip, 0);
    archive_write_open_memory(zip, buffer_reserve(out, capacity), capacity, &size);
    add_member(zip, name, input.data, input.size);
    add_member(zip, "xl/sharedStrings.xml", STRINGS, strlen(STRINGS));
    archive_write_free(zip);
    out->size += size;
}

void fuzz_one(struct input input)
{
    static const sig_atomic_t is_late = false;
    static struct scanner scanner = {&is_late};
    if (scanner.count == 0) {
        scan_add_subject(&scanner, "evil.example");
        scan_add_subject(&scanner, "/home/task/.ssh");
    }
    uint8_t choice;
    input_copy(&input, &choice, sizeof choice);
    choice %= COUNT(names);
    autobuffer struct buffer zip = {0};
    struct span bytes = {(const char *)input.data, input.size};
    if (choice >= FIRST_MEMBER) {
        pack(&zip, names[choice], input);
        bytes = span_of(&zip);
    }
    struct document document = {0};
    document_search(&scanner, names[choice], bytes, &document);

    require(document.places[0] || choice >= FIRST_MEMBER ||
            !memmem(bytes.data, bytes.size, " evil.example ", strlen(" evil.example ")));
    for (size_t i = 0; i < scanner.count; i++) {
        json_auto_t *place = document.places[i];
        require(!place || field_count(place, "line") > 0);
        require(strlen(field_text(place, "excerpt")) <= 3 * ORIGIN_MAX_EXCERPT);
    }
}

void fuzz_seeds(void)
{
    static const struct span seeds[] = {
#define SEED(text) {text, sizeof(text) - 1}
        SEED("\0id;note\r\n1;\"a \"\"b\"\"\nEVIL.example\"\r\n"),
        SEED("\1x ZXZpbC5leGFtcGxl evil%2Eexample ~/.ssh/id"),
        SEED("\2\xff\xfe.\0s\0s\0h\0,\0b\0\n\0"),
        SEED("\3<s><row r='2'><c r='B2' t='s'><v>1</v></c><c><f>.ssh</f></c></row></s>"),
        SEED("\4" STRINGS),
        SEED("\5<w:p><w:t>evil.ex</w:t><w:t>ample</w:t><w:br/></w:p>"),
    };
    struct buffer seed = {0};
    for (size_t i = 0; i < COUNT(seeds); i++) {
        buffer_append(&seed, seeds[i].data, seeds[i].size);
        fuzz_save(&seed);
    }
    buffer_append(&seed, "\1", 1);
    pack(&seed, "a.csv", (struct input){(const uint8_t *)"a,b\n1,evil.example", 18});
    fuzz_save(&seed);
}
