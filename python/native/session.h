#ifndef LINNET_PYTHON_SESSION_H
#define LINNET_PYTHON_SESSION_H

#include "hosting.h"

struct Session {
    py::object borrowed; /* the model's */
    /* Each of these outlives the next. */
    py::object libraries; /* of custom operators */
    Host host;
    Owned<linnet_session, linnet_session_release> held;
    bool has_plugins = false;
    const linnet_info *info = nullptr;
    py::dict input_indices, output_indices; /* by name */
    /* Makes a Tensor of what is not a plain array. It gets the value, and the port's type and name.
     */
    py::object convert;

    size_t feed_count() const {
        return info->input_count + info->overridable_count;
    }
    const linnet_port *feed_port(size_t index) const {
        return index < info->input_count ? info->inputs[index]
                                         : info->overridables[index - info->input_count];
    }
};

void bind_runs(py::class_<Session> &sessions);

#endif
