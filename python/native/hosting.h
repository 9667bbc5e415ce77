/* Sessions that need ONNX Runtime's side of the library: see ort/python/bridge.h. */
#ifndef LINNET_PYTHON_HOSTING_H
#define LINNET_PYTHON_HOSTING_H

#include "binding.h"

#include <deque>
#include <exception>

using OperatorLibrary = Owned<linnet_ort_library, linnet_ort_library_release>;
using Host = Owned<linnet_ort_host, linnet_ort_host_release>;

/* One that was inherited through fork records nothing, as its file is the parent's. */
struct Profile : Owned<linnet_ort_profile, linnet_ort_profile_release> {
    linnet_ort_profile *own() const {
        return made_at == fork_depth ? raw : nullptr;
    }
};

/* A copy of a dictionary of strings. */
class Pairs {
  public:
    explicit Pairs(const py::dict &given);
    Pairs(const Pairs &) = delete;
    linnet_ort_pairs view() const {
        return {keys.size(), keys.data(), values.data()};
    }

  private:
    std::deque<std::string> texts;
    std::vector<const char *> keys, values;
};

/* A linnet._hosting.Request in the bridge's terms, and all that it points to. */
class Request {
  public:
    explicit Request(py::handle given);
    linnet_ort_request fields = {};
    /* What one of Python's callbacks raised, which ended the call. */
    std::exception_ptr raised;

  private:
    Pairs config;
    std::deque<std::string> texts;
    std::vector<const linnet_ort_library *> libraries;
    linnet_save_options callbacks = {sizeof callbacks};
    py::object write, place;

    const char *keep(py::handle text);
    void read_compilation(py::handle given);
    template <class Call> static linnet_status *call_back(void *context, Call call);
};

#endif
