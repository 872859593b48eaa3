// Brings blocks of images and filters into the layout that the convolution algorithms read.
#pragma once

#include "core/kernel.h"
#include "kernels/convolution_algorithms.h"

namespace fastcls::conv::inline FASTCLS_ISA {

template <class T>
Index whole_vectors(Index n) {
  return round_up(n, kLanes<std::remove_const_t<T>>);
}

// Rows this far apart would compete for a few sets of the cache.
template <class T>
bool crowds_cache(Index stride) {
  return stride * sizeof(T) % 512 == 0;
}
template <class T>
Index uncrowded(Index stride) {
  return crowds_cache<T>(stride) ? stride + Index{64 / sizeof(T)} : stride;
}

// The size of an array, which must fit in memory.
template <class T>
Index elements_in(const Sizes& sizes) {
  double bytes = sizeof(T);
  for (const Index size : sizes) bytes *= static_cast<double>(std::max<Index>(1, size));
  check_size(bytes);
  return sizes[0] * sizes[1] * sizes[2] * sizes[3];
}

template <class T>
void set_to_zero(const Images<T>& images) {
  const T zero = 0;
  run(CopyImages<T>{{&zero, images.size, {}}, images});
}

// Whether each pixel's channels are adjacent, and each pixel is as far from the next.
template <class T>
bool is_matrix(const Images<T>& images) {
  const auto &size = images.size, &stride = images.stride;
  return stride[kChannel] == 1 && stride[kRow] == size[kCol] * stride[kCol] &&
         stride[kImage] == size[kRow] * stride[kRow];
}

// A row for each pixel, padded to whole vectors.
template <class T>
Matrix<T> as_matrix(const Images<T>& images) {
  return {images.data, images.pixels(), whole_vectors<T>(images.size[kChannel]),
          images.stride[kCol]};
}

// A row for each channel of an image whose pixels lie in planes. It includes the gaps between rows.
template <class T>
Matrix<T> planes_of(const Images<T>& images, Index image) {
  return {images.data + image * images.stride[kImage], images.size[kChannel],
          (images.size[kRow] - 1) * images.stride[kRow] + images.size[kCol],
          images.stride[kChannel]};
}

inline constexpr Index kPlanePadding = 4;

enum class Layout : std::uint8_t {
  in_place,       // no copy
  planes,         // channels first
  padded_planes,  // and kPlanePadding vectors after each plane
  pixels,         // channels last
  padded_pixels,  // and each pixel padded to whole vectors
};

// A box of images that may be read only in these rows and columns. Elsewhere it counts as zero.
template <class T>
struct Clipped : Images<T> {
  Range rows, cols;
};

// Gives access to one box of the images at a time, through a buffer unless the layout is
// `in_place`. Every box has the same strides, and is no larger than `most`.
template <class Element>
class Staging {
  using T = std::remove_const_t<Element>;

 public:
  Staging(const Images<Element>& images, const Sizes& most, Layout layout)
      : images_(images),
        layout_(layout),
        memory_(layout == Layout::in_place ? 0 : room(most)),
        buffer_{memory_.data(), most, strides_for(most)} {
    if (layout == Layout::padded_planes ||
        (layout == Layout::padded_pixels && most[kChannel] % kLanes<T> != 0)) {
      fill(buffer_.data, most[kImage] * buffer_.stride[kImage], T(0));
    }
  }

  const Sizes& stride() const { return buffer_.stride; }

  // The part of the images that the box covers.
  Images<Element> source(const Box& box) const { return images_.slice(clipped(box)); }

  // Where the box's elements go before `write`.
  Images<Element> view(const Box& box) const {
    if (layout_ == Layout::in_place) return images_.slice(box);
    return {buffer_.data, {box[0].size(), box[1].size(), box[2].size(), box[3].size()}, stride()};
  }

  // Stores the part of the box that is inside the images.
  void write(const Box& box) const {
    if (layout_ == Layout::in_place) return;
    const Box inside = clipped(box);
    run(CopyImages<T>{buffer_.slice(relative(inside, box)), images_.slice(inside)});
  }

  // The box. A copy has zeros where it is outside the images, so all of it may be read.
  Clipped<Element> read(const Box& box) {
    const Box inside = clipped(box), target = relative(inside, box);
    if (layout_ == Layout::in_place) return {view(box), target[kRow], target[kCol]};
    if (layout_ == Layout::padded_pixels) clear_padding(box[kChannel].size());
    for (const int axis : {kRow, kCol}) {
      Range& written = written_[axis];
      if (written.begin < target[axis].begin) {
        set_to_zero(buffer_.slice(axis, {written.begin, target[axis].begin}));
      }
      if (target[axis].end < written.end) {
        set_to_zero(buffer_.slice(axis, {target[axis].end, written.end}));
      }
      written = target[axis];
    }
    run(CopyImages<T>{images_.slice(inside), buffer_.slice(target),
                      layout_ == Layout::padded_pixels});
    return {view(box), {0, box[kRow].size()}, {0, box[kCol].size()}};
  }

 private:
  // A box with fewer channels than the most has its padding where others have values, or where
  // nothing was written yet. A NaN left there would make Winograd's algorithm give up.
  void clear_padding(Index channels) {
    if (std::exchange(channels_, channels) == channels || channels % kLanes<T> == 0) return;
    set_to_zero(buffer_.slice(kChannel, {channels, whole_vectors<T>(channels)}));
  }

  Index room(const Sizes& most) const {
    elements_in<T>(most);  // refuses sizes whose strides could overflow
    return most[kImage] * strides_for(most)[kImage];
  }

  Sizes strides_for(const Sizes& most) const {
    if (layout_ == Layout::in_place) return images_.stride;
    if (layout_ == Layout::planes || layout_ == Layout::padded_planes) {
      const Index pixels = most[kRow] * most[kCol];
      const Index plane = uncrowded<T>(layout_ == Layout::planes
                                           ? pixels
                                           : whole_vectors<T>(pixels) + kPlanePadding * kLanes<T>);
      return {most[kChannel] * plane, plane, most[kCol], 1};
    }
    const Index pixel = uncrowded<T>(
        layout_ == Layout::padded_pixels ? whole_vectors<T>(most[kChannel]) : most[kChannel]);
    return {most[kRow] * most[kCol] * pixel, 1, most[kCol] * pixel, pixel};
  }

  Box clipped(Box box) const {
    for (const int axis : {kRow, kCol}) {
      const Range all = box[axis];
      const Index begin = std::clamp<Index>(0, all.begin, all.end);
      box[axis] = {begin, std::clamp(images_.size[axis], begin, all.end)};
    }
    return box;
  }

  static Box relative(Box part, const Box& whole) {
    for (int axis = 0; axis < 4; ++axis) {
      part[axis] = {part[axis].begin - whole[axis].begin, part[axis].end - whole[axis].begin};
    }
    return part;
  }

  Images<Element> images_;
  Layout layout_;
  Scratch<T> memory_;
  Images<T> buffer_;
  Index channels_ = buffer_.size[kChannel];  // of the last box read
  // The buffer is zero outside these rows and columns.
  Box written_{Range{}, Range{}, Range{0, buffer_.size[kRow]}, Range{0, buffer_.size[kCol]}};
};

// The offset of each element of an array of three axes, in row-major order.
class Offsets {
 public:
  Offsets(std::array<Index, 3> size, std::array<Index, 3> stride)
      : offsets_(size[0], size[1] * size[2]) {
    Index* next = offsets_.data();
    for (Index i = 0; i < size[0]; ++i) {
      for (Index j = 0; j < size[1]; ++j) {
        for (Index k = 0; k < size[2]; ++k) *next++ = i * stride[0] + j * stride[1] + k * stride[2];
      }
    }
  }
  // The offsets of a block's pixels, taken `down` rows and `across` columns apart.
  Offsets(const Sizes& block, const Sizes& stride, Index down, Index across)
      : Offsets({block[kImage], block[kRow], block[kCol]},
                {stride[kImage], stride[kRow] * down, stride[kCol] * across}) {}

  const Index* data() const { return offsets_.data(); }
  Index size() const { return offsets_.matrix().size(); }
  Index operator[](Index i) const { return data()[i]; }

 private:
  Scratch<Index> offsets_;
};

// Filters as the columns of a matrix. Unless asked otherwise, its rows follow the order of the
// weights in memory, so that one transposition fills it.
template <class T>
class FilterColumns {
 public:
  template <class W>
  explicit FilterColumns(const Images<W>& weight, bool channels_last = false)
      : size_(weight.size), channels_last_(channels_last || weight.stride[kChannel] == 1) {}

  Index rows() const { return size_[kChannel] * size_[kRow] * size_[kCol]; }

  Images<T> view(Matrix<T> matrix, Index filters) const {
    const Index channels = size_[kChannel], height = size_[kRow], width = size_[kCol];
    const Index tap = channels_last_ ? channels * matrix.stride : matrix.stride;
    const Index channel = channels_last_ ? matrix.stride : height * width * tap;
    return {matrix.data, {filters, channels, height, width}, {1, channel, width * tap, tap}};
  }

  // For each row, where its element lies in a patch of images with these strides.
  Offsets offsets(const Sizes& stride, const std::array<Sliding, 2>& sliding) const {
    const Index down = stride[kRow] * sliding[0].dilation;
    const Index across = stride[kCol] * sliding[1].dilation;
    if (channels_last_) {
      return {{size_[kRow], size_[kCol], size_[kChannel]}, {down, across, stride[kChannel]}};
    }
    return {{size_[kChannel], size_[kRow], size_[kCol]}, {stride[kChannel], down, across}};
  }

 private:
  Sizes size_;
  bool channels_last_;
};

}  // namespace fastcls::conv::inline FASTCLS_ISA
