// After `=>` come the members that a function's loads and stores must be found to touch, and no others.

namespace shop {
struct Empty {};
struct Base : Empty { long id; };
template <class T> struct Priced : Base { static T total; T price; T get() const; };
template <class T> __attribute__((noipa)) T Priced<T>::get() const { // => shop::Priced<int>.price
    return price;
}
template struct Priced<int>;

// Only the unit that defines `sell` describes this class.
struct Till { virtual void sell(); long cash; };
}

#ifdef OTHER_UNIT
void shop::Till::sell() {}
#else
long inherited(const shop::Priced<int> &item) { // => shop::Priced<int>.id
    return item.id;
}

long declared(shop::Till *till) { // => shop::Till.cash
    return till->cash;
}
#endif
