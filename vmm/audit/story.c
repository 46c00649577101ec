#include "audit/story.h"

#include "audit/moment.h"

static bool judge(struct story *story, const struct home *home, const char *name,
                  const char *key_file, struct error *error)
{
    autoverifier struct verifier verifier = {0};
    struct judgement *judgement = &story->judgement;
    if (!verifier_open(&verifier, home, key_file, name, error) ||
        !verifier_judge(&verifier, name, judgement, error))
        return false;
    return (judgement->integrity != INTEGRITY_PRUNED &&
            judgement->integrity != INTEGRITY_MISSING) ||
           fail_as(error, ERROR_INPUT, "the record '%s' is %s (%s)", name,
                   integrity_name(judgement->integrity), judgement->reason);
}

static void mark_evidence(struct story *story, const json_t *finding)
{
    autophrase struct phrase phrase = {0};
    phrase_event(&phrase, finding);
    size_t index;
    json_t *number;
    json_array_foreach (json_object_get(finding, "events"), index, number) {
        json_t *mark = json_array_get(story->marks, (size_t)json_integer_value(number) - 1);
        json_integer_set(mark, MAX(json_integer_value(mark), phrase.tone));
    }
}

bool story_read(struct story *story, const struct home *home, const char *name,
                const char *key_file, struct error *error)
{
    *story = (struct story){STORED_CLOSED, .events = json_array(), .marks = json_array()};
    if (!judge(story, home, name, key_file, error))
        return false;
    if (!stored_open(&story->stored, home, name))
        return fail_errno_as(error, ERROR_INPUT, "cannot read the record '%s'", name);
    story->summary = stored_summarize(&story->stored, name);
    story->began = moment_of(field_text(story->summary, "time"));

    autolines struct lines lines = {story->stored.events};
    while (lines_next(&lines)) {
        json_push(story->events, lines.event
                                     ? json_incref(lines.event)
                                     : json_pack("{s:I, s:s}", "seq", (json_int_t)lines.number,
                                                 "type", "record.damaged"));
        json_push(story->marks, json_integer(TONE_PLAIN));
        if (field_is(lines.event, "type", "finding"))
            mark_evidence(story, lines.event);
    }
    return true;
}

void story_free(struct story *story)
{
    if (!story->events)
        return;
    stored_close(&story->stored);
    json_decref(story->summary);
    json_decref(story->events);
    json_decref(story->marks);
}

json_t *story_find(const struct story *story, const char *type)
{
    size_t index;
    json_t *event;
    json_array_foreach (story->events, index, event)
        if (field_is(event, "type", type))
            return event;
    return NULL;
}

enum tone story_mark(const struct story *story, size_t index)
{
    return (enum tone)json_integer_value(json_array_get(story->marks, index));
}

double story_elapsed(const struct story *story, const json_t *event)
{
    int64_t moment = moment_of(field_text(event, "time"));
    return moment && story->began ? (double)(moment - story->began) / 1e6 : 0;
}

const char *story_verdict(const struct story *story)
{
    if (story->judgement.integrity == INTEGRITY_ALTERED)
        return "altered";
    const char *verdict = field_text(story->summary, "verdict");
    return *verdict ? verdict : "running";
}
