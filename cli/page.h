/* linnet inspect --html */
#ifndef LINNET_PAGE_H
#define LINNET_PAGE_H

#include "profile.h"

/* Of the session's outline, or the model's if there is no session. */
bool write_page(const arguments *args, const workload *w, const profile *p);

#endif
