#include "base/units.h"

#include <string.h>

#define DIGITS "0123456789"
#define LARGEST 1e15 /* exact as a double, and leaves room for sums */

struct unit {
    const char *name;
    double factor;
};

/* strtod() alone would also take signs, exponents, hexadecimal and "inf". */
static bool parse(const char *text, const struct unit *units, size_t count, uint64_t *value)
{
    size_t whole = strspn(text, DIGITS);
    size_t fraction = text[whole] == '.' ? strspn(text + whole + 1, DIGITS) : 0;
    const char *name = text + whole + (fraction ? fraction + 1 : 0);
    if (whole + fraction == 0)
        return false;
    name += name[0] == ' ' && name[1];

    for (const struct unit *unit = units; unit < units + count; unit++) {
        if (strcasecmp(name, unit->name) != 0)
            continue;
        double number = strtod(text, NULL) * unit->factor;
        if (number > LARGEST || (fraction && unit->factor == 1))
            return false;
        *value = (uint64_t)(number + 0.5);
        return true;
    }
    return false;
}

bool units_parse_count(const char *text, uint64_t *count)
{
    return parse(text, &(struct unit){"", 1}, 1, count);
}

bool units_parse_size(const char *text, uint64_t *bytes)
{
    static const struct unit units[] = {
        {"", 1},          {"B", 1},                                                 //
        {"K", KIB},       {"KB", KIB},       {"Ki", KIB},       {"KiB", KIB},       //
        {"M", MIB},       {"MB", MIB},       {"Mi", MIB},       {"MiB", MIB},       //
        {"G", GIB},       {"GB", GIB},       {"Gi", GIB},       {"GiB", GIB},       //
        {"T", KIB * GIB}, {"TB", KIB * GIB}, {"Ti", KIB * GIB}, {"TiB", KIB * GIB}, //
    };
    return parse(text, units, COUNT(units), bytes);
}

bool units_parse_time(const char *text, uint64_t *milliseconds)
{
    static const struct unit units[] = {{"ms", 1},     {"", 1e3},     {"s", 1e3},    {"m", 60e3},
                                        {"min", 60e3}, {"h", 3600e3}, {"d", 86400e3}};
    return parse(text, units, COUNT(units), milliseconds);
}
