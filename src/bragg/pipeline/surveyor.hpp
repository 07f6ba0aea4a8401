/// The survey of one series: first the widths of its rocking curves, which give the reflections
/// their frames, and then the shapes of its spots. The input alone picks the frames, from the start
/// on, so every rank, part and stream finds the same.
#pragma once

#include "bragg/pipeline/device.hpp"
#include "bragg/pipeline/input.hpp"

namespace dekko::bragg {

class Surveyor {
 public:
  /// The input must outlive it.
  Surveyor(const AllOptions& options, const Model& model, Input& input);

  /// Each goes on as far as the source has frames, and returns whether it is done. The first may
  /// make the input predict anew.
  bool find_widths(Device& device);
  bool find_shapes(Device& device);

  const Survey& shapes() const { return shapes_; }
  /// Lets go of the frames that the device was given.
  void release_frames();

 private:
  struct Lattice {
    double given;  ///< 0 if there is none.
    double width;
    bool is_known;
    int first_frame, end_frame;
  };

  /// Decoded frames that hold these items, or nothing if they have not arrived.
  std::optional<Frames> frames_with(run::ItemRange items, Device& device);
  run::ItemRange window(int number) const;
  Arrays targets_on(run::ItemRange items) const;
  void fit_widths(run::ItemRange items, const Frames& frames, Device& device);
  void adopt_widths();

  const Model& model_;
  Input& input_;
  std::vector<Lattice> lattices_;  ///< Empty once the widths are found.
  int windows_ = 0;                ///< That have been tried.
  Survey shapes_;
  Arrays stored_;
  std::optional<Frames> decoded_;
};

}  // namespace dekko::bragg
