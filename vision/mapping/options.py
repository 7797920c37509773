"""The mapper's thresholds: one options struct for each algorithm, and `MapperOptions` for all.

Lengths named `_px` are in mapper pixels: those of the image that was searched for features. A
deviation is a standard deviation. A focal length is trusted if it comes from EXIF, the user or a
calibration, and otherwise guessed. Changing a default changes the models, so raise the mapping
job's `revision` with it.
"""

from dataclasses import dataclass, field, replace
from typing import Self

from slackwater.vision.geo.gps_alignment import GpsAlignmentOptions
from slackwater.vision.geo.upright import UprightOptions
from slackwater.vision.two_view.focal import FocalGuessOptions
from slackwater.vision.two_view.relative_pose import RelativePoseOptions


@dataclass(frozen=True, kw_only=True)
class IntrinsicsPriors:
    """The deviation of each intrinsic parameter's Gaussian prior. 0 holds a parameter fixed.

    The priors are centred on the prior focal length, the image's centre, and no distortion.
    """

    focal: float = 0.0
    """The deviation as a share of the prior focal length."""
    principal_point: float = 0.0
    """The deviation as a share of the image's longer side."""
    k1: float = 0.0
    k2: float = 0.0
    other_distortion: float = 0.0
    """The deviation of every further coefficient of a camera model, such as a tangential one."""


@dataclass(frozen=True, kw_only=True)
class BundleAdjustmentOptions:
    loss_scale_px: float = 1.0
    """The scale of the Cauchy loss: errors well beyond it hardly count."""
    noise_per_loss_scale: float = 0.4
    """An observation's deviation as a share of the loss scale. It sets the priors' weight."""
    initial_damping: float = 1e-5
    min_damping: float = 1e-9
    """Some damping must remain, because the coordinate frame is not fixed."""
    max_damping: float = 1e2
    """If even this much damping gives no better step, the adjustment ends."""
    point_steps: int = 2
    """Gauss-Newton steps on the points after each camera step.

    The first follows the cameras, and the second corrects the linearisation error.
    """
    cost_tolerance: float = 3e-3
    """Convergence needs a step that lowers the cost by less than this share."""
    gps_cost_tolerance: float = 0.03
    """Convergence also needs the cost of the GPS priors to change by less than this share."""
    rotation_tolerance_deg: float = 0.1
    """Convergence also needs no photo to rotate by this much relative to another."""
    guessed_focal_prior_factor: float = 5
    """The prior on a guessed focal length is this many times wider than on a trusted one."""
    independent_photos: int = 20
    """Up to this many photos of one camera count as independent measurements of its focal length.

    Beyond that, the prior's weight grows with their number, because the camera model's own error is
    the same in every photo and does not average out. That error would otherwise bias a focal length
    that the views hardly constrain, as over flat ground.
    """
    crop_deviations: float = 3.0
    """The Cauchy scale of the prior on the principal point of a camera with only one photo.

    A shift of more than this many deviations probably means that the photo was cropped.
    """
    max_dense_blocks: int = 200
    """Up to this many poses and cameras, the dense solver is used.

    The sparse solver would save less time than it takes to load SciPy.
    """

    def with_loss_scale(self, loss_scale_px: float) -> Self:
        return replace(self, loss_scale_px=loss_scale_px)


@dataclass(frozen=True, kw_only=True)
class TrackSelectionOptions:
    per_photo: int = 100
    """Bundle adjustment uses this many of each photo's longest tracks, which fix its pose well."""
    two_view_quota: int = 100
    """Two-view tracks are used only to bring a photo up to this many tracks.

    They come last because no third view checks their depth.
    """
    long_track_views: int = 6
    """Tracks with more views rank no higher: they are slow, and cluster in the scene's middle."""


@dataclass(frozen=True, kw_only=True)
class TriangulationOptions:
    max_error_px: float = 4.0
    """An observation with a larger error is left out. The limit allows for rough early poses."""
    min_angle_deg: float = 0.7
    """A point with a smaller triangulation angle is dropped, since its depth is mostly noise."""


@dataclass(frozen=True, kw_only=True)
class AbsolutePoseOptions:
    max_error_px: float = 4.0
    """RANSAC's inlier threshold. It allows for a camera that is not calibrated yet."""
    min_inliers: int = 12
    """A photo needs this many points, both to be registered and to stay registered."""
    min_inlier_share: float = 0.25
    """A smaller share of inliers may be a chance fit, and takes RANSAC long to find."""
    max_correspondences: int = 150
    """More correspondences only cost time, since bundle adjustment refines the pose."""
    zoom_search: tuple[float, float, int] = (0.35, 2.8, 13)
    """The least and greatest factor tried on a new camera's focal length, and how many to try."""
    skip_zoom_inlier_share: float = 0.8
    """No other focal length is tried once a pose has this share of inliers."""
    min_zoomed_inliers: int = 30
    """A pose with another focal length needs this many inliers.

    With a free focal length, a few points can also fit the object's mirror image.
    """
    min_zoomed_inlier_share: float = 0.5
    """Another focal length also needs this share of inliers, for the same reason."""


@dataclass(frozen=True, kw_only=True)
class InitialPairOptions:
    """A pair's score is its number of matches in front of both cameras, times their angle."""

    min_angle_deg: float = 1.0
    """A pair with a smaller triangulation angle gives no depths to register photos against."""
    sufficient_angle_deg: float = 8.0
    """The angle in the score is capped at this, since a wider one gives no better start."""
    sufficient_score_share: float = 0.7
    """A pair is taken once it has this share of the best score that an unscored pair could have."""
    max_scored_pairs: int = 300
    """Only this many pairs are considered, those with the most inliers."""
    deciding_photos: int = 4
    """This many photos tell which of a planar pair's two poses is the real one."""


@dataclass(frozen=True, kw_only=True)
class IncrementalOptions:
    global_adjustment_growth: float = 1.35
    """The whole model is adjusted each time it grows by this factor, so the cost stays linear."""
    photos_per_local_adjustment: int = 6
    """Each batch of this many new photos is adjusted alone, between the global adjustments."""
    retry_growth: float = 1.2
    """A photo that failed to register is retried when its visible points grow by this factor."""
    global_iterations: int = 5
    local_iterations: int = 2
    early_photos: int = 5
    """A model of up to this many photos gets `early_iterations`."""
    early_iterations: int = 20
    """More than `global_iterations`, since a guessed focal length may still be far off."""
    small_model_priors: IntrinsicsPriors = field(default=IntrinsicsPriors(focal=0.05, k1=0.1))
    large_model_photos: int = 20
    """From this many photos on, `large_model_priors` apply, which refine k2 too.

    A missing radial term bends a large model more than a small one, and this many photos can
    determine that term.
    """
    large_model_priors: IntrinsicsPriors = field(
        default=IntrinsicsPriors(focal=0.05, k1=0.1, k2=0.1)
    )


@dataclass(frozen=True, kw_only=True)
class CalibrationOptions:
    iterations: int = 10
    """The iteration limit of each bundle adjustment in calibration and in the final refinement."""

    min_photos_per_shared_camera: int = 3
    """With this many photos per camera, cameras count as shared: all intrinsics can be found."""
    shared_priors: IntrinsicsPriors = field(
        default=IntrinsicsPriors(
            focal=0.05, principal_point=0.006, k1=0.1, k2=0.1, other_distortion=0.01
        )
    )
    """The priors for shared cameras."""
    min_photos_for_per_image_intrinsics: int = 5
    """If cameras are not shared, a model needs this many photos to refine their principal points.

    Four photos with square pixels determine a focal length and a principal point each. The fifth
    checks them.
    """
    per_image_priors: IntrinsicsPriors = field(
        default=IntrinsicsPriors(focal=0.05, principal_point=0.006, k1=0.05, k2=0.02)
    )
    """The priors for per-image intrinsics, where nearly every photo has a camera of its own."""
    crop_priors: IntrinsicsPriors = field(
        default=IntrinsicsPriors(focal=0.05, principal_point=0.05, k1=0.02)
    )
    """Used before `per_image_priors`, so that a cropped photo's principal point can move far."""
    fixed_principal_point_priors: IntrinsicsPriors = field(
        default=IntrinsicsPriors(focal=0.05, k1=0.05, k2=0.02)
    )
    """The priors for too few photos to tell a shifted principal point from a rotation."""

    fisheye_suspect_k1: float = -0.15
    """A camera with a lower k1 is also tried as a fisheye.

    A perspective model imitates a fisheye with k1 = -1/3. A rectilinear lens is far nearer to 0.
    """
    max_fisheye_focal_ratio: float = 0.75
    """No fisheye is tried above this focal length divided by the image's longer side.

    In so narrow a view, two radial terms fit any projection.
    """

    zoom_test_photos: int = 16
    """A larger model runs the zoom test on this many of its worst-fitting photos first.

    The zoom test gives each photo a focal length of its own, to find out whether a shared camera
    was zoomed between photos. If these photos need none, the others are not tested.
    """
    zoom_test_priors: IntrinsicsPriors = field(default=IntrinsicsPriors(focal=1))
    """The zoom test leaves the focal lengths almost free, and fixes the other intrinsics."""
    min_zoom_gain: float = 0.15
    """The relative part of the gain that the zoom test requires, as a share of the mean loss.

    The mean loss must fall by more than the sum `min_zoom_gain * loss + min_zoom_gain_px**2`,
    because separate focal lengths lower it a little even if nothing was zoomed.
    """
    min_zoom_gain_px: float = 0.12
    """The absolute part of the sum in `min_zoom_gain` is the square of this.

    In sharp photos the loss is small, and separate focal lengths save a large share of it just by
    absorbing lens imperfections.
    """
    min_zoom_range: float = 0.03
    """The zoom test also requires the photos' focal lengths to spread by more than this share.

    A smaller spread may only be making up for an error in the shared principal point.
    """
    same_focal_tolerance: float = 0.02
    """Photos whose focal lengths agree within this share go back to sharing a camera."""


@dataclass(frozen=True, kw_only=True)
class ExtensionOptions:
    """The options for adding photos to a previous model, which an earlier run has made."""

    min_shared_photos: int = 2
    """A previous model is extended only if this many of its photos remain. One gives no scale."""
    few_new_share: float = 0.15
    """If less than this share of the photos are new, some global adjustments are skipped.

    So few photos hardly move the others.
    """
    max_median_error_px: float = 0.6
    """If a new photo's median error is larger, the cameras are calibrated again."""


@dataclass(frozen=True, kw_only=True)
class KeypointRefinementOptions:
    min_correlation: float = 0.85
    """Patches that correlate less do not show the same surface."""
    max_shift_px: float = 1.5
    """A patch that moves further has slid to another feature."""
    variance_factor: float = 4
    """Neighbouring pixels share their errors, so a fit underestimates its variance this much."""
    variance_floor: float = 0.06**2
    """Added to each variance, in decoded pixels squared, since surfaces are not quite flat."""
    old_neighbours_per_photo: int = 3
    """When a model is extended, this many old photos are decoded for each new one."""
    max_anchor_variance_share: float = 0.9
    """An anchor's variance must be below this share of an unrefined keypoint's variance.

    An anchor is an observation that an earlier run has refined. It stays where it is, and the new
    photos' observations of its track are aligned with it.
    """


@dataclass(frozen=True, kw_only=True)
class FinalRefinementOptions:
    tracks: TrackSelectionOptions = field(default=TrackSelectionOptions(per_photo=700))
    """The last adjustments set the accuracy, so they use more tracks."""
    point_loss_scale_px: float = 0.5
    """The loss scale for refining all points, before the noise has been measured."""
    loss_scale_per_median: float = 2.0
    """Afterwards, the loss scale is this multiple of the median error."""
    two_view_error_factor: float = 2.0
    """Multiplies the median error if all points have only two views.

    Such a point has three unknowns for four residuals, so its errors show only half of the noise.
    """
    outlier_error_per_median: float = 8.0
    """An observation whose error exceeds this multiple of the median is dropped."""
    min_outlier_error_px: float = 0.75
    """Smaller errors are always kept, since they are normal for an unrefined keypoint."""
    max_error_px: float = 2.0
    """Larger errors are always dropped."""


@dataclass(frozen=True, kw_only=True)
class ValidationOptions:
    """Agreement is the share of verified matches that lie in pairs which the model explains."""

    max_epipolar_error_px: float = 2.0
    """A model explains a pair if the median Sampson error of its matches is below this."""
    matches_per_pair: int = 32
    """The matches sampled from each pair. A small sample tells a right model from a wrong one."""
    min_photo_agreement: float = 0.4
    """A photo with less agreement is misplaced, and is removed."""
    min_model_agreement: float = 0.7
    """A model with less agreement is rejected."""
    convincing_agreement: float = 0.9
    """A model with this much agreement is convincing: it needs no comparison with others."""
    convincing_agreement_unshared: float = 0.97
    """The same limit for per-image intrinsics, which can make a wrong shape fit most pairs."""
    min_points: int = 30
    """A model with fewer points may be a chance fit."""
    min_median_angle_deg: float = 1.0
    """Photos with a smaller triangulation angle are a panorama, and show no depth."""


@dataclass(frozen=True, kw_only=True)
class AmbiguityOptions:
    """The options of the test whether another focal length and other poses fit about as well."""

    max_photos: int = 3
    """Larger models are not tested: their poses seldom leave the focal length undetermined."""
    zoom: float = 1.5
    """The focal length is multiplied and divided by this."""
    zoom_steps: int = 3
    """The change is made in this many steps, since bundle adjustment follows only small ones."""
    loss_scale_px: float = 4.0
    """The loss is wide, so that the errors right after a step still count."""
    max_cost_ratio: float = 1.2
    """An alternative fits about as well if its cost is within this factor."""
    min_rotation_deg: float = 0.5
    """An alternative matters if a relative rotation differs by this much."""


@dataclass(frozen=True, kw_only=True)
class UncertaintyOptions:
    max_deviation_deg: float = 0.5
    """A pair of photos is uncertain if the deviation of its relative pose is at least this.

    The limit is low because a covariance reflects only noise. True errors are several times as
    large, since those of the camera model and of keypoint refinement do not average out.
    """
    max_deviation_per_image_deg: float = 1.0
    """The limit for per-image intrinsics, where few photos share each unknown focal length.

    The covariance then includes the uncertainty of the intrinsics.
    """
    max_deviation_deg_by_photo_count: tuple[tuple[int, float], ...] = (
        (2, 0.35),
        (3, 0.35),
        (4, 0.5),
    )
    """(number of photos, limit), for very few photos with an unknown focal length.

    These limits are strict, because the focal length absorbs systematic errors, which then move the
    poses without showing in the residuals.
    """
    overruled_focal_ratio: float = 1.5
    """A trusted focal length counts as unknown once adjustment has changed it by this factor."""
    max_uncertain_pair_share: float = 0.25
    """A photo is uncertain if more than this share of its pairs are uncertain."""
    short_baseline_share: float = 0.1
    """The direction of a baseline under this share of the longest one counts less.

    Two photos taken from one spot have no direction between them, however good their poses.
    """
    max_photos: int = 40
    """Larger models are not tested: in a long, correct chain, drift alone exceeds the limits."""


@dataclass(frozen=True, kw_only=True)
class SearchOptions:
    """The options for trying strategies, and for choosing among their candidate models."""

    max_initial_pairs: int = 3
    """Each initial pair costs a whole reconstruction, so few are tried."""
    nearly_all_share: float = 0.9
    """A convincing model with more than this share of the photos ends the search."""
    concession_penalty: float = 1.25
    """Each concession divides a model's score by this: freer cameras fit more even when wrong.

    A concession is having more cameras than EXIF suggests, or ignoring a focal length in EXIF.
    """
    min_photos_to_confirm_cameras: int = 4
    """A convincing model of this many photos, with no concession, confirms the initial cameras.

    The strategies that distrust those cameras are then skipped. Fewer photos can fit wrong cameras
    too.
    """
    min_photos_in_further_model: int = 4
    """The photos that a model leaves out may form a further model, if it has this many of them.

    Fewer photos cannot check each other's poses.
    """
    small_model_photos: int = 20
    """A model of up to this many photos does not end the search if it has a concession.

    In so small a model, an extra camera can make a misplaced photo fit. The rule does not apply to
    a run that extends earlier models.
    """
    min_calibrating_photos: int = 5
    """A camera calibrated from this many photos is trusted in this run's later models."""
    other_focal_ratios: tuple[float, ...] = (1.0, 2.0, 0.5)
    """Focal lengths to try if the guess fails, as multiples of the image's longer side."""
    recoverable_focal_factor: float = 1.4
    """A focal length to try is skipped if it is within this factor of the guess.

    Bundle adjustment would have reached it from the guess.
    """


@dataclass(frozen=True, kw_only=True)
class MapperOptions:
    seed: int = 0
    """RANSAC's random seed."""
    search: SearchOptions = field(default_factory=SearchOptions)
    focal_guess: FocalGuessOptions = field(default_factory=FocalGuessOptions)
    relative_pose: RelativePoseOptions = field(default_factory=RelativePoseOptions)
    initial_pair: InitialPairOptions = field(default_factory=InitialPairOptions)
    incremental: IncrementalOptions = field(default_factory=IncrementalOptions)
    absolute_pose: AbsolutePoseOptions = field(default_factory=AbsolutePoseOptions)
    triangulation: TriangulationOptions = field(default_factory=TriangulationOptions)
    tracks: TrackSelectionOptions = field(default_factory=TrackSelectionOptions)
    bundle_adjustment: BundleAdjustmentOptions = field(default_factory=BundleAdjustmentOptions)
    calibration: CalibrationOptions = field(default_factory=CalibrationOptions)
    extension: ExtensionOptions = field(default_factory=ExtensionOptions)
    validation: ValidationOptions = field(default_factory=ValidationOptions)
    keypoints: KeypointRefinementOptions = field(default_factory=KeypointRefinementOptions)
    final: FinalRefinementOptions = field(default_factory=FinalRefinementOptions)
    uncertainty: UncertaintyOptions = field(default_factory=UncertaintyOptions)
    ambiguity: AmbiguityOptions = field(default_factory=AmbiguityOptions)
    upright: UprightOptions = field(default_factory=UprightOptions)
    gps: GpsAlignmentOptions = field(default_factory=GpsAlignmentOptions)
