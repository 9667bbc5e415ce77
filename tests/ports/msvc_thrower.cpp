/* A library of custom operators, in Microsoft's C++ ABI, that throws. It needs none of their
 * headers.
 */
/* NOLINTBEGIN */
void *type_info_table __asm__("??_7type_info@@6B@");

void operator delete(void *) {
}

namespace std {
class exception {
  public:
    virtual ~exception() = default;
    virtual const char *what() const = 0;
};
} // namespace std

struct Tagged {
    virtual ~Tagged() = default;
};

struct Failure : Tagged, std::exception {
    const char *what() const override {
        return "thrown in Microsoft's way";
    }
};

extern "C" __declspec(dllexport) void *RegisterCustomOps(void *, void *) {
    throw Failure();
}
/* NOLINTEND */
