/* mvbox-call, which is the agent's own file under another name: passes standard input to a tool
 * on the host, and prints its reply. proto/frame.h has the format. */
#pragma once

/* Opens the socket on which the agent listens for mvbox-call. Returns -1 with errno. */
int call_listen(void);

int call_main(int count, char **words);
